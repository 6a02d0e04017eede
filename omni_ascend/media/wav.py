"""WAV files, also those whose recorder never came back to fill in the sizes."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal

from omni_ascend.errors import MediaError
from omni_ascend.media.mixing import Samples, check_layout, to_model_rate
from omni_ascend.media.sources import MediaInput, damaged, refuse, truncated

_BLOCK_FRAMES = 32_768
_MOST_CHUNKS = 1000
_UNKNOWN_SIZE = 0xFFFFFFFF
# What sox, arecord, GStreamer and others write to a pipe: about 2 GiB or about 4 GiB.
_PLACEHOLDERS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, _UNKNOWN_SIZE + 1))
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"RIFF")
_Order = Literal["little", "big"]


class NeedsFFmpegError(Exception):
    """The header is unfinished, or describes a codec that libsndfile lacks."""


def seconds(recording: MediaInput) -> float:
    with _opened(recording, refuse) as sound:
        return float(sound.frames / sound.samplerate)


def blocks(recording: MediaInput, on_cut: Callable[[MediaError], None]) -> Iterator[Samples]:
    with _opened(recording, on_cut) as sound:
        yield from to_model_rate(_frames(sound, recording.name), sound.samplerate)


def _frames(sound: Any, name: str) -> Iterator[Samples]:
    left = sound.frames
    while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        left -= len(block)
        yield block
    # Only MP3 inside a WAV has a length that is a guess.
    if left > 0 and not sound.subtype.startswith("MPEG"):
        raise damaged(name, "it could not be read to its end")


@contextmanager
def _opened(recording: MediaInput, on_cut: Callable[[MediaError], None]) -> Iterator[Any]:
    import soundfile

    with recording.open() as file:
        if is_unfinished(file, recording.name, on_cut):
            raise NeedsFFmpegError
        file.seek(0)
        readable: BinaryIO | int = file
        # Given a Python object, libsndfile reads through callbacks, which swallow Ctrl-C.
        if isinstance(file, io.BufferedReader):
            file.raw.seek(0)
            readable = file.fileno()
        try:
            sound = soundfile.SoundFile(readable, closefd=False)
        except soundfile.LibsndfileError as error:
            raise NeedsFFmpegError from error
        with sound:
            check_layout(recording.name, sound.samplerate, sound.channels)
            try:
                yield sound
            except soundfile.LibsndfileError as error:
                raise damaged(recording.name, error.error_string) from error


def is_unfinished(
    file: BinaryIO, name: str, on_cut: Callable[[MediaError], None] = lambda _: None
) -> bool:
    """Whether the samples run to the end, whatever the header says."""
    length = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(36)
    order: _Order = "big" if head.startswith(b"RIFX") else "little"
    start, size = _find_data(file, order, name)
    if head.startswith(b"RF64"):
        size = int.from_bytes(head[28:], order)
    if start + size <= length:
        return _samples_follow(file, start + size + size % 2, length, order)
    if not any(size in sizes for sizes in _PLACEHOLDERS):
        on_cut(truncated(name))
    return True


def _find_data(file: BinaryIO, order: _Order, name: str) -> tuple[int, int]:
    position = 12
    for _ in range(_MOST_CHUNKS):
        file.seek(position)
        header = file.read(8)
        if len(header) < 8:
            raise truncated(name)
        size = int.from_bytes(header[4:], order)
        if header.startswith(b"data"):
            return position + 8, size
        position += 8 + size + size % 2
    raise damaged(name, "it has no data chunk")


def _samples_follow(file: BinaryIO, position: int, length: int, order: _Order) -> bool:
    """Whether the header stopped counting early: what follows is no chunk and no tag."""
    # Some writers leave out the padding byte after an odd-sized chunk.
    for start in (position, position - 1):
        file.seek(start)
        header = file.read(8)
        fits = start + 8 + int.from_bytes(header[4:], order) <= length
        if len(header) < 8 or header.startswith(_TAGS) or (fits and re.match(rb"[\w ]{4}", header)):
            return False
    return True

"""WAV files, also those whose recorder never came back to fill in the sizes."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal

from omni_ascend.media.mixing import Samples, check_layout, to_model_rate
from omni_ascend.media.sources import MediaInput, damaged, truncated

_BLOCK_FRAMES = 32_768
_MOST_CHUNKS = 1000
_UNKNOWN_SIZE = 0xFFFFFFFF
# What sox, arecord, GStreamer and others write to a pipe: about 2 GiB or about 4 GiB.
_PLACEHOLDERS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, _UNKNOWN_SIZE + 1))
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"RIFF")
_Order = Literal["little", "big"]


class UnknownCodecError(Exception):
    """The header is whole, but libsndfile cannot read what it describes."""


def seconds(recording: MediaInput) -> float:
    with _opened(recording) as sound:
        return float(sound.frames / sound.samplerate)


def blocks(recording: MediaInput) -> Iterator[Samples]:
    with _opened(recording) as sound:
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
def _opened(recording: MediaInput) -> Iterator[Any]:
    import soundfile

    with recording.open() as file:
        readable: BinaryIO | _Patched | int = file
        if patches := _repairs(file, recording.name):
            readable = _Patched(file, patches)
        file.seek(0)
        # Given a Python object, libsndfile reads through callbacks, which swallow Ctrl-C.
        if not patches and isinstance(file, io.BufferedReader):
            file.raw.seek(0)
            readable = file.fileno()
        try:
            sound = soundfile.SoundFile(readable, closefd=False)
        except soundfile.LibsndfileError as error:
            raise UnknownCodecError from error
        with sound:
            check_layout(recording.name, sound.samplerate, sound.channels)
            try:
                yield sound
            except soundfile.LibsndfileError as error:
                raise damaged(recording.name, error.error_string) from error


def _repairs(file: BinaryIO, name: str) -> dict[int, bytes]:
    """Header bytes to replace so that all samples are read. Refuses a file that is cut short."""
    length = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(36)
    order: _Order = "big" if head.startswith(b"RIFX") else "little"
    start, size = _find_data(file, order, name)
    if head.startswith(b"RF64"):
        if start + int.from_bytes(head[28:], order) > length:
            raise truncated(name)
        return {}
    if start + size <= length:
        unfinished = _samples_follow(file, start + size + size % 2, length, order)
    elif not (unfinished := any(size in sizes for sizes in _PLACEHOLDERS)):
        raise truncated(name)
    # These two sizes are libsndfile's own mark for "up to the end of the file".
    return {4: (8).to_bytes(4, order), start - 4: bytes(4)} if unfinished else {}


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


class _Patched:
    """A view of a file in which a few bytes read differently."""

    def __init__(self, file: BinaryIO, patches: dict[int, bytes]) -> None:
        self._file = file
        self._bytes = {at + i: byte for at, new in patches.items() for i, byte in enumerate(new)}
        self.seek = file.seek
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        start = self._file.tell()
        data = bytearray(self._file.read(size))
        for position, byte in self._bytes.items():
            if start <= position < start + len(data):
                data[position - start] = byte
        return bytes(data)

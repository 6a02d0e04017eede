"""Input of any length, read a stretch at a time for an answer in parts."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath

from omni_ascend.client.chat.inputs import (
    Audio,
    Document,
    Image,
    Input,
    Video,
    as_source,
    decode_inputs,
    pixel_limit,
    to_recording,
)
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.media import parts
from omni_ascend.media.documents import left_out_notices, read_pages
from omni_ascend.media.pauses import is_silent, split_at_pauses
from omni_ascend.media.sources import MediaInput, checked
from omni_ascend.protocol.turn import INPUT_RATE, Notice, Text
from omni_ascend.speech.in_parts import PAUSE, WORD, Place, Room, Stretch, cut_text

# A stretch of text is a small share of a part, so that parts are full and can be halved.
_STRETCHES_IN_A_PART = 4
_PAUSE_SAMPLES = INPUT_RATE // 4


@dataclass(frozen=True)
class LongInput:
    # Tells this input from another, for the journal's name. It need not cover the content.
    identity: str
    read: Callable[[Room], Iterator[Stretch]]


def long_input(item: Input, *, detail: bool) -> LongInput:
    """A missing or empty file is refused now. None is read yet, unless it is a pipe."""
    if isinstance(item, str):
        return LongInput(_digest(item.encode(errors="replace")), partial(_lines, item, "text"))
    if isinstance(item, Document):
        file = _file(item.source, "document", item.name)
        return LongInput(_identity(file), partial(_pages, file, str(item.pages)))
    if isinstance(item, Video):
        file = _file(item.source, "video")
        frames = partial(_frames, file, item, detail)
        return LongInput(_identity(file) + str(item.span), lambda _: frames())
    if isinstance(item, Audio):
        if not isinstance(source := to_recording(item), Path | bytes):
            samples = Recording(item)
            return LongInput(samples.digest(), lambda _: _sounds(samples, "recording", ()))
        file = _file(source, "recording")
        recording = Recording(replace(item, source=file.source))
        notices = () if item.track else parts.track_notices(file.source, file.name)
        return LongInput(_identity(file), lambda _: _sounds(recording, _name(file), notices))
    if isinstance(item, Image):
        file = _file(item.source, "picture")
        return LongInput(_identity(file), lambda _: _whole(Image(file.source), _name(file)))
    stretches = list(_whole(item, "input"))
    return LongInput("", lambda _: iter(stretches))


def _file(source: object, kind: str, name: str | None = None) -> MediaInput:
    source = as_source(source)
    return checked(source, name or (kind if isinstance(source, bytes) else None))


def _name(file: MediaInput) -> str:
    """As the model is told it. A file's name need not be Unicode."""
    return PurePath(file.name).name.encode(errors="replace").decode()


def _identity(file: MediaInput) -> str:
    if isinstance(file.source, bytes):
        return _digest(file.source)
    return f"{_name(file)} {Path(file.source).stat().st_size}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _whole(item: Input, name: str) -> Iterator[Stretch]:
    decoded = decode_inputs([item])
    yield Stretch(decoded.parts, (Place(name),), object(), notices=decoded.notices)


def _lines(text: str, name: str, room: Room) -> Iterator[Stretch]:
    section, line = object(), 1
    for piece, seam in cut_text(text, room.tokens // _STRETCHES_IN_A_PART) if text else ():
        place = Place(name, "line", line, line + piece.rstrip().count("\n"))
        yield Stretch((Text(piece),), (place,), section, seam)
        line += piece.count("\n")


def _pages(file: MediaInput, chosen: str, room: Room) -> Iterator[Stretch]:
    warned_of = []
    with closing(read_pages(file.source, name=file.name, pages=chosen)) as pages:
        for page in pages:
            section, places = object(), (Place(_name(file), "page", page.number, page.number),)
            if not page.number:
                yield from _lines(page.text, _name(file), room)
            elif page.picture:
                yield Stretch((page.picture,), places, section)
            else:
                for piece, seam in cut_text(page.text, room.tokens // _STRETCHES_IN_A_PART):
                    yield Stretch((Text(piece),), places, section, seam)
            if page.has_figures or page.doubt:
                warned_of.append(replace(page, text="", picture=None))
    if notices := left_out_notices(warned_of, file.name):
        yield Stretch((), (), None, notices=notices)


def _sounds(recording: Recording, name: str, notices: tuple[Notice, ...]) -> Iterator[Stretch]:
    section = object()
    for piece in split_at_pauses(recording.blocks()):
        place = Place(name, "second", piece.start, piece.end)
        yield Stretch(tuple(parts.audio_parts(piece.samples)), (place,), section, PAUSE, notices)


def _frames(file: MediaInput, video: Video, detail: bool) -> Iterator[Stretch]:
    section, notices = object(), parts.track_notices(file.source, file.name)
    frames = parts.video_seconds(
        file.source, name=file.name, max_pixels=pixel_limit(), detail=detail, span=video.span
    )
    for index, (frame, sound) in enumerate(frames):
        start = video.start + index / video.fps
        if sound is None:
            clips, seam = [], PAUSE
            end = min(start + 1 / video.fps, video.end or float("inf"))
        else:
            clips = parts.audio_parts(sound)
            seam = PAUSE if is_silent(sound[-_PAUSE_SAMPLES:]) else WORD
            end = start + len(sound) / INPUT_RATE
        place = Place(_name(file), "second", start, end)
        yield Stretch((frame, *clips), (place,), section, seam, notices)

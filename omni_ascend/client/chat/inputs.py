"""What a caller can put in a message. Media libraries load only when there is media."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from omni_ascend.errors import MediaError, RefusedError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import turn
from omni_ascend.protocol.voices import as_name, means_default
from omni_ascend.reasons import Reason
from omni_ascend.settings import load_settings

if TYPE_CHECKING:
    import asyncio
    from collections.abc import AsyncIterable, Iterator
    from queue import Queue, SimpleQueue

    from numpy.typing import ArrayLike

    from omni_ascend.media.mixing import Samples
    from omni_ascend.media.sources import VideoSpan

    # Arrays of samples as they happen. Only `AsyncClient` takes the last two.
    Live = Iterator[Any] | Queue[Any] | SimpleQueue[Any] | AsyncIterable[Any] | asyncio.Queue[Any]

File = str | os.PathLike[str] | bytes
_FILE_TYPES = (str, os.PathLike, bytes, bytearray, memoryview)


@dataclass(frozen=True, eq=False)
class Audio:
    """A recording: a path, the bytes of a file, or an array of samples with its `rate`.

    `track` chooses among a file's sound tracks, counted from 1.
    """

    source: "File | ArrayLike | Live"
    rate: float | None = None
    track: int | None = None


@dataclass(frozen=True)
class Image:
    """A picture: a path or the bytes of a file."""

    source: File


@dataclass(frozen=True)
class Video:
    """A video, of which the model gets `fps` frames a second, at most one, and the sound.

    `start` and `end` are in seconds.
    """

    source: File
    _: KW_ONLY
    start: float = 0
    end: float | None = None
    fps: float = 1

    @property
    def span(self) -> "VideoSpan":
        from omni_ascend.media.sources import VideoSpan

        return VideoSpan(self.start, self.end, self.fps)


@dataclass(frozen=True)
class Document:
    """A text file or a PDF: a path, or the bytes of a file with the `name` that the model is told.

    `pages` chooses among a PDF's, as in "1-3,7,10-". A scanned page goes as a picture.
    """

    source: File
    _: KW_ONLY
    pages: str = ""
    name: str | None = None


@dataclass(frozen=True)
class Decoded:
    """Media that has been read already, so that a bad file was refused when it was named."""

    parts: tuple[turn.Part, ...]
    notices: tuple[turn.Notice, ...] = ()


Input = str | Audio | Image | Video | Document | Decoded
AnyPart = TypeVar("AnyPart", bound=turn.Part)
# The context that would be too small for so many tokens, or None. It lets a reader stop early.
ShortContext = Callable[[int], int | None]


def decode_inputs(
    inputs: Iterable[Input], *, detail: bool = False, short_context: ShortContext = lambda _: None
) -> Decoded:
    """Their parts, and what the model will miss of them."""
    each = [_decoded(item, detail, short_context) for item in inputs]
    parts = tuple(part for decoded in each for part in decoded.parts)
    return Decoded(parts, tuple(notice for decoded in each for notice in decoded.notices))


def to_parts(inputs: Iterable[Input]) -> tuple[turn.Part, ...]:
    return decode_inputs(inputs).parts


def storable(part: AnyPart) -> AnyPart:
    """Sound is rounded to 16 bits before it is sent, so that a saved copy is the very same."""
    if not isinstance(part, turn.Clip):
        return part
    from omni_ascend.media.packing import rounded

    return cast(AnyPart, rounded(part))


def as_audio(given: Audio | Video | File) -> Audio:
    """Where only sound makes sense, a file needs no wrapper and a video stands for its track."""
    if isinstance(given, Audio):
        return given
    if isinstance(given, Image):
        raise UsageError("A picture has no sound.", "Give a recording.")
    if isinstance(given, Video):
        if given != Video(given.source):
            raise UsageError("Only a chat takes a part of a video.", "Give the whole, or cut it.")
        return Audio(as_source(given.source))
    return Audio(given)


def names_a_voice(text: str) -> bool:
    """A file of that name comes first."""
    return bool(as_name(text)) and (Path(text).is_dir() or not Path(text).exists())


def to_voice(given: Audio | File, on_trim: Callable[[str], None]) -> turn.Voice | None:
    """None for a name that stands for the default voice."""
    if isinstance(given, str) and names_a_voice(given):
        return None if means_default(given) else turn.NamedVoice(given)
    sample = as_audio(given)
    name = sample.source if isinstance(sample.source, str | os.PathLike) else "The voice sample"
    voice = turn.Clip.joined(_clips(sample))
    if voice.samples > turn.MAX_CLIP_SAMPLES:
        raise MediaError(
            phrase("{name} lasts more than 30 s.", name=name),
            "A voice sample needs only 5 to 10 s.",
        )
    if (used := voice.as_voice()).samples < voice.samples:
        on_trim(
            phrase(
                "{name} lasts {seconds:.1f} s; its first {used_seconds:.0f} s are used.",
                name=name,
                seconds=voice.seconds,
                used_seconds=used.seconds,
            )
        )
    return voice


def storable_voice(given: Audio | File, on_trim: Callable[[str], None]) -> turn.Voice | None:
    voice = to_voice(given, on_trim)
    return storable(voice) if isinstance(voice, turn.Clip) else voice


def as_source(file: object) -> Path | bytes:
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file)
    if isinstance(file, str | os.PathLike):
        return Path(file)
    raise UsageError(
        phrase("A {name} is no file.", name=type(file).__name__),
        "Give a path, or the bytes of a file.",
    )


def to_recording(item: Audio) -> "Path | bytes | Samples":
    """A file, or else the samples as 16 kHz mono."""
    if item.track is not None and (not isinstance(item.track, int) or item.track < 1):
        raise UsageError(
            phrase("track is {track!r}.", track=item.track), "It must be a whole number from 1."
        )
    if isinstance(item.source, _FILE_TYPES):
        if item.rate is not None:
            raise UsageError(
                "A file states its own rate.", "Leave `rate` out, or give an array of samples."
            )
        return as_source(item.source)
    if hasattr(item.source, "read"):
        raise UsageError("An open file cannot be sent.", "Give its path, or its bytes.")
    if any(hasattr(item.source, name) for name in ("__next__", "__aiter__", "get_nowait")):
        raise UsageError(
            "Only `talk` takes an iterator or a queue, and an async one only on AsyncClient.",
            "Elsewhere, join the samples into one array.",
        )
    if not item.rate:
        raise UsageError("An array of samples needs its rate.", "Write Audio(samples, rate=16000).")
    from omni_ascend.media.audio import from_array

    return from_array(cast("ArrayLike", item.source), item.rate)


def pixel_limit() -> int | None:
    """The client decodes pictures itself, so the setting counts here as it does in a server."""
    return load_settings().max_image_pixels


def describe(parts: Sequence[turn.Part]) -> str:
    """The text, and then how much media there is."""
    pictures = sum(isinstance(part, turn.Picture) for part in parts)
    seconds = sum(part.seconds for part in parts if isinstance(part, turn.Clip))
    words = [part.text for part in parts if isinstance(part, turn.Text)]
    if pictures:
        words.append(
            "[1 picture]" if pictures == 1 else phrase("[{pictures} pictures]", pictures=pictures)
        )
    if seconds:
        words.append(phrase("[{seconds:.1f} s of audio]", seconds=seconds))
    return " ".join(words)


def _decoded(item: Input, detail: bool, short_context: ShortContext) -> Decoded:
    if isinstance(item, str):
        return Decoded((turn.Text(item),) if item else ())
    if isinstance(item, Decoded):
        return item
    if isinstance(item, Document):
        return _document(item, short_context)
    from omni_ascend.media import parts

    if isinstance(item, Audio):
        clips = tuple(_clips(item))
        if item.track or not isinstance(item.source, _FILE_TYPES):
            return Decoded(clips)
        return Decoded(clips, parts.track_notices(as_source(item.source)))
    if isinstance(item, Image):
        return Decoded((parts.image_part(as_source(item.source), max_pixels=pixel_limit()),))
    if isinstance(item, Video):
        source = as_source(item.source)
        check = partial(_check_video, item, short_context)
        frames = parts.video_parts(
            source, max_pixels=pixel_limit(), detail=detail, check_length=check, span=item.span
        )
        return Decoded(tuple(frames), parts.track_notices(source))
    raise _unwrapped(item, "Audio, Image, Video or Document")


def _document(item: Document, short_context: ShortContext) -> Decoded:
    from omni_ascend.media.documents import left_out_notices, read_document
    from omni_ascend.media.sources import checked

    source = as_source(item.source)
    file = checked(source, item.name or ("document" if isinstance(source, bytes) else None))
    pages = read_document(
        file.source,
        name=file.name,
        pages=str(item.pages),
        fits=lambda tokens: not short_context(tokens),
    )
    parts = tuple(part for page in pages for part in page.parts(file.name))
    return Decoded(parts, left_out_notices(pages, file.name))


def _check_video(video: Video, short_context: ShortContext, frames: int) -> None:
    """By its header, since decoding an hour of video only to be refused takes minutes."""
    if context := short_context(tokens := frames * turn.POSITIONS_PER_TILE):
        from omni_ascend.protocol.history import video_advice

        source = as_source(video.source)
        raise RefusedError(
            phrase(
                "{name} lasts over {seconds} s, and its pictures alone take {tokens} tokens, "
                "but the context holds {context}.",
                name=str(source) if isinstance(source, Path) else "The video",
                seconds=int(frames / video.fps),
                tokens=tokens,
                context=context,
            ),
            video_advice(context, video.fps),
            reason=Reason.CONTEXT_EXCEEDED,
        )


def _unwrapped(item: object, wrappers: str) -> UsageError:
    return UsageError(
        phrase("A {name} cannot be sent as it is.", name=type(item).__name__),
        phrase("Wrap it in {wrappers}.", wrappers=wrappers),
    )


def _clips(item: Audio) -> list[turn.Clip]:
    from omni_ascend.media import audio, parts

    recording = to_recording(item)
    if not isinstance(recording, Path | bytes):
        return parts.audio_parts(recording)
    return parts.audio_parts(audio.load_audio(recording, track=item.track))

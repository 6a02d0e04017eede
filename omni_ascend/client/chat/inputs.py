"""What a caller can put in a message. Media libraries load only when there is media."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from omni_ascend.errors import MediaError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import turn
from omni_ascend.protocol.voices import as_name, means_default
from omni_ascend.settings import load_settings

if TYPE_CHECKING:
    import asyncio
    from collections.abc import AsyncIterable, Iterator
    from queue import Queue, SimpleQueue

    from numpy.typing import ArrayLike

    from omni_ascend.media.mixing import Samples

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
    """A video, of which the model gets one frame a second and the sound."""

    source: File


@dataclass(frozen=True)
class Decoded:
    """Media that has been read already, so that a bad file was refused when it was named."""

    parts: tuple[turn.Part, ...]
    notices: tuple[turn.Notice, ...] = ()


Input = str | Audio | Image | Video | Decoded
AnyPart = TypeVar("AnyPart", bound=turn.Part)
# Gets a video's name and the least number of its frames, before any is decoded.
CheckVideo = Callable[[str, int], None]


def to_parts(
    inputs: Iterable[Input], *, detail: bool = False, check_video: CheckVideo = lambda *_: None
) -> tuple[turn.Part, ...]:
    return tuple(part for item in inputs for part in _parts(item, detail, check_video))


def notices_of(inputs: Iterable[Input]) -> tuple[turn.Notice, ...]:
    """What the model will miss of these files."""
    found: list[turn.Notice] = []
    for item in inputs:
        if isinstance(item, Decoded):
            found += item.notices
        elif isinstance(item, Video) or (isinstance(item, Audio) and not item.track):
            from omni_ascend.media.parts import track_notices

            if isinstance(item.source, _FILE_TYPES):
                found += track_notices(as_source(item.source))
    return tuple(found)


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
                "{name} lasts {seconds:.1f} s; its first {seconds2:.0f} s are used.",
                name=name,
                seconds=voice.seconds,
                seconds2=used.seconds,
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


def _parts(item: Input, detail: bool, check_video: CheckVideo) -> Sequence[turn.Part]:
    if isinstance(item, str):
        return [turn.Text(item)] if item else []
    if isinstance(item, Decoded):
        return item.parts
    from omni_ascend.media import parts

    if isinstance(item, Audio):
        return _clips(item)
    if isinstance(item, Image):
        return [parts.image_part(as_source(item.source), max_pixels=pixel_limit())]
    if isinstance(item, Video):
        source = as_source(item.source)
        check_length = partial(
            check_video, str(source) if isinstance(source, Path) else "The video"
        )
        return parts.video_parts(
            source, max_pixels=pixel_limit(), detail=detail, check_length=check_length
        )
    raise _unwrapped(item, "Audio, Image or Video")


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

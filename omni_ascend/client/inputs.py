"""What a caller can put in a message. Media libraries load only when there is media."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from omni_ascend.errors import MediaError, UsageError
from omni_ascend.protocol import turn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

File = str | os.PathLike[str] | bytes


@dataclass(frozen=True, eq=False)
class Audio:
    """A recording: a path, the bytes of a file, or an array of samples with its `rate`."""

    source: "File | ArrayLike"
    rate: float | None = None


@dataclass(frozen=True)
class Image:
    """A picture: a path or the bytes of a file."""

    source: File


@dataclass(frozen=True)
class Video:
    """A video, of which the model gets one frame a second and the sound."""

    source: File


Input = str | Audio | Image | Video


def to_parts(inputs: Iterable[Input], *, detail: bool = False) -> tuple[turn.Part, ...]:
    return tuple(part for item in inputs for part in _parts(item, detail))


def to_voice(voice: Audio) -> turn.Audio:
    first, *more = _clips(voice)
    if more:
        name = voice.source if isinstance(voice.source, str | os.PathLike) else "The voice sample"
        raise MediaError(f"{name} lasts more than 30 s.", "A voice sample needs only 5 to 10 s.")
    return first


def as_source(file: File) -> Path | bytes:
    return file if isinstance(file, bytes) else Path(file)


def _parts(item: Input, detail: bool) -> list[turn.Part]:
    if isinstance(item, str):
        return [turn.Text(item)] * bool(item)
    from omni_ascend.media import parts

    if isinstance(item, Audio):
        return [*_clips(item)]
    if isinstance(item, Image):
        return [parts.image_part(as_source(item.source))]
    if isinstance(item, Video):
        return parts.video_parts(as_source(item.source), detail=detail)
    raise UsageError(
        f"A {type(item).__name__} cannot be sent as it is.", "Wrap it in Audio, Image or Video."
    )


def _clips(item: Audio) -> list[turn.Audio]:
    from omni_ascend.media import audio, parts

    if isinstance(item.source, str | os.PathLike | bytes):
        return parts.audio_parts(audio.load_audio(as_source(item.source)))
    if not item.rate:
        raise UsageError("An array of samples needs its rate.", "Write Audio(samples, rate=16000).")
    return parts.audio_parts(audio.from_array(item.source, item.rate))

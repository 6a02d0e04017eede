"""Recordings, arrays and raw PCM as the model hears them: 16 kHz mono float32."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from omni_ascend.errors import MediaError
from omni_ascend.media import silk, wav
from omni_ascend.media.mixing import Samples, check_layout, in_range, to_model_rate
from omni_ascend.media.sources import (
    MediaInput,
    MediaSource,
    can_peek,
    check_seconds,
    check_stated_seconds,
    checked,
    kind_of,
    no_samples,
    no_such_track,
    refuse,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, SAMPLE_BYTES

_INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)


def stream_audio(
    source: MediaSource,
    *,
    name: str | None = None,
    track: int | None = None,
    warnings: list[str] | None = None,
) -> Iterator[Samples]:
    """Blocks of a recording or of a video's sound track, in constant memory.

    With a list for `warnings`, a cut or damaged file gives its readable part and is not refused.
    """
    recording = checked(source, name)
    if warnings is None:
        yield from _blocks(recording, track)
    else:
        yield from _readable_part(recording, track, warnings)


def load_audio(
    source: MediaSource,
    *,
    name: str | None = None,
    max_seconds: float | None = None,
    track: int | None = None,
) -> Samples:
    recording = checked(source, name)
    if max_seconds is not None:
        check_stated_seconds(recording.name, _stated_seconds(recording, guess=False), max_seconds)
    return _joined(_blocks(recording, track), recording.name, max_seconds)


def audio_seconds(source: MediaSource) -> float | None:
    """The length by the header, for progress bars. None if it is unknown or the file is bad."""
    with suppress(MediaError):
        if can_peek(source):
            return _stated_seconds(checked(source, None), guess=True)
    return None


def from_array(samples: ArrayLike, rate: float, *, name: str = "the array") -> Samples:
    """Integers or floats, of shape (frames,), (frames, channels) or (channels, frames)."""
    array = np.asarray(samples)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise MediaError(
            phrase(
                "{name} is not audio: it holds {dtype} in the shape {shape}.",
                name=name,
                dtype=array.dtype,
                shape=array.shape,
            ),
            "Pass integers or floats in one or two dimensions.",
        )
    if not array.size:
        raise no_samples(name)
    frames = array.reshape(len(array), -1)
    if frames.shape[1] > len(frames):
        frames = frames.T
    check_layout(name, rate, frames.shape[1])
    return _joined(to_model_rate([_at_full_scale(frames)], rate), name, None)


def from_pcm(data: bytes, *, name: str, max_seconds: float | None = None) -> Samples:
    """Headerless 16 kHz float32, or a whole audio file that was sent in its place."""
    if kind_of(data):
        return load_audio(data, name=name, max_seconds=max_seconds)
    samples = np.frombuffer(data, "<f4", len(data) // SAMPLE_BYTES)
    if _may_be_bare_frames(data, samples):
        with suppress(MediaError):
            return load_audio(data, name=name, max_seconds=max_seconds)
    if len(data) % SAMPLE_BYTES:
        raise MediaError(
            phrase(
                "{name} has {count} bytes, which is no multiple of {sample_bytes}.",
                name=name,
                count=len(data),
                sample_bytes=SAMPLE_BYTES,
            ),
            "Send 16 kHz mono float32 samples.",
        )
    if not data:
        raise no_samples(name)
    check_seconds(name, len(samples) / INPUT_RATE, max_seconds)
    return in_range(_at_full_scale(samples))


def _may_be_bare_frames(data: bytes, samples: Samples) -> bool:
    """MP3 and AAC start with 11 set bits, as some floats do; but as floats they are absurd."""
    starts_so = data[:1] == b"\xff" and data[1:2] >= b"\xe0"
    return starts_so and bool((np.abs(samples[np.isfinite(samples)]) > _INTEGER_SCALES[-1]).any())


def _at_full_scale(array: NDArray[Any]) -> Samples:
    with np.errstate(over="ignore"):
        floats = array.astype(np.float32, copy=False)
    if array.dtype.kind in "iu" and array.itemsize < 8:
        scale = np.float32(2.0 ** (8 * array.itemsize - 1))
        return floats / scale - 1 if array.dtype.kind == "u" else floats / scale
    # Python's integers and a careless cast to float both hold PCM of a width that is not stated.
    size = np.abs(floats)
    too_loud = size[size > 8]
    too_loud = too_loud[too_loud <= _INTEGER_SCALES[-1]]
    if len(too_loud) <= array.size // 100:
        return floats
    return floats / np.float32(next(one for one in _INTEGER_SCALES if too_loud.max() <= one))


def _joined(blocks: Iterable[Samples], name: str, max_seconds: float | None) -> Samples:
    kept = []
    count = 0
    for block in blocks:
        count += len(block)
        check_seconds(name, count / INPUT_RATE, max_seconds, so_far=True)
        kept.append(block)
    if not count:
        raise no_samples(name)
    return np.concatenate(kept)


def _blocks(recording: MediaInput, track: int | None) -> Iterator[Samples]:
    block = None
    for block in _decoded(recording, track, refuse, lambda _: None):
        yield block
    if block is None:
        raise no_samples(recording.name)


def _readable_part(
    recording: MediaInput, track: int | None, warnings: list[str]
) -> Iterator[Samples]:
    # Only the first damage is kept: a bad file can have millions of bad packets.
    damage: list[MediaError] = []

    def note_damage(error: MediaError) -> None:
        if not damage:
            damage.append(error)

    def warn(text: str) -> None:
        if text not in warnings:
            warnings.append(text)

    count = 0
    for block in _decoded(recording, track, note_damage, warn):
        count += len(block)
        yield block
    if not count:
        raise damage[0] if damage else no_samples(recording.name)
    if damage:
        warn(
            phrase(
                "The file is cut short or damaged, so some of the recording may be missing. "
                "{count:.1f} s could be read.",
                count=count / INPUT_RATE,
            )
        )


def _decoded(
    recording: MediaInput,
    track: int | None,
    on_damage: Callable[[MediaError], None],
    warn: Callable[[str], None],
) -> Iterator[Samples]:
    kind = recording.kind
    if kind in ("WAV", "SILK") and track not in (None, 1):
        raise no_such_track(recording.name, track, 1)
    if kind == "SILK":
        yield from silk.blocks(recording, on_damage)
        return
    if kind == "WAV":
        with suppress(wav.NeedsFFmpegError):
            yield from wav.blocks(recording, on_damage)
            return
    from omni_ascend.media import containers, sound_tracks

    with containers.opened(recording, "audio", on_cut=on_damage) as container:
        chosen = sound_tracks.choose(recording, container, track, warn)
        yield from sound_tracks.blocks(container, chosen, recording.name, on_damage, warn)


def _stated_seconds(recording: MediaInput, *, guess: bool) -> float | None:
    if recording.kind == "SILK":
        return None
    if recording.kind == "WAV":
        with suppress(wav.NeedsFFmpegError):
            return wav.seconds(recording)
    from omni_ascend.media import containers

    with containers.opened(recording, "audio", on_cut=None) as container:
        return containers.stated_seconds(container, guess=guess)

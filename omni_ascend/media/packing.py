"""Clips as 16-bit FLAC, to be stored. A gain that is a power of two keeps loud and faint ones."""

import io
import math

import numpy as np
from numpy.typing import NDArray

from omni_ascend.protocol.turn import INPUT_RATE, MAX_CLIP_SAMPLES, Clip

_FULL_SCALE = 2**15
_EXPONENTS = range(-100, 101)


def rounded(clip: Clip) -> Clip:
    """The nearest clip that `pack` can store exactly."""
    return _clip(*_integers(clip))


def pack(clip: Clip) -> tuple[bytes, int] | None:
    """FLAC and the exponent of its gain, or None if that would change a sample."""
    import soundfile

    integers, exponent = _integers(clip)
    if _clip(integers, exponent) != clip:
        return None
    file = io.BytesIO()
    soundfile.write(file, integers, INPUT_RATE, format="FLAC", subtype="PCM_16")
    return file.getvalue(), exponent


def unpack(flac: bytes, exponent: int) -> Clip:
    """Raises ValueError for what `pack` cannot have made."""
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(flac)) as sound:
            layout = sound.format, sound.samplerate, sound.channels
            possible = exponent in _EXPONENTS and sound.frames <= MAX_CLIP_SAMPLES
            if layout != ("FLAC", INPUT_RATE, 1) or not possible:
                raise ValueError("a clip has an impossible format")
            if len(integers := sound.read(dtype="int16")) != sound.frames:
                raise ValueError("a clip is cut short")
    except soundfile.LibsndfileError as error:
        raise ValueError("a clip cannot be decoded") from error
    return _clip(integers, int(exponent))


def _integers(clip: Clip) -> tuple[NDArray[np.int16], int]:
    samples = np.nan_to_num(np.frombuffer(clip.pcm, "<f4")).astype(np.float64)
    # The range of 16 bits reaches one step further down than up.
    peak = max(samples.max(initial=0), -samples.min(initial=0) * (1 - 1 / _FULL_SCALE))
    exponent = min(max(math.frexp(peak)[1], _EXPONENTS[0]), _EXPONENTS[-1])
    steps = np.rint(np.ldexp(samples * _FULL_SCALE, -exponent))
    return np.clip(steps, -_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16), exponent


def _clip(integers: NDArray[np.int16], exponent: int) -> Clip:
    return Clip(np.ldexp(integers / _FULL_SCALE, exponent).astype("<f4").tobytes())

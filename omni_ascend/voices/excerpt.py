"""Pick the seconds of a recording that make the best voice."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import MediaError
from omni_ascend.media.mixing import Samples
from omni_ascend.media.vad import WINDOW_SAMPLES, WINDOW_SECONDS
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

MAX_RECORDING_SECONDS = 600
LEAST_SPEECH_SECONDS = 2
# Never longer than the stock voice, so a prompt that fits with that one fits with any.
_SHORTEST, _LONGEST = (int(seconds / WINDOW_SECONDS) for seconds in (5, 6.02))
_MARGIN_WINDOWS = 5
_STEP_WINDOWS = 16
_SPEECH_FROM = 0.5
_COST_OF_CUTTING_A_WORD = 0.15
# How near to the ceiling, and the share of samples there that means clipping: about four times
# that of clean speech. The wider band is for flat tops that resampling or a codec has rippled.
_CLIPPED_SHARES = {0.95: 0.005, 0.7: 0.04}
_LEVEL, _HIGHEST_PEAK = 0.07, 0.95
_FADE_SAMPLES = 80


def pick_excerpt(samples: Samples, speech: NDArray[np.float32], name: str) -> Samples:
    """About 6 s at a usual level. `speech` has the probability of speech in each window."""
    _require_speech(speech, name)
    windows = samples[: len(speech) * WINDOW_SAMPLES].reshape(-1, WINDOW_SAMPLES)
    # Long pauses would use up the seconds and say nothing about the voice.
    margin = np.ones(2 * _MARGIN_WINDOWS + 1)
    kept = np.convolve(speech >= _SPEECH_FROM, margin, "same") > 0
    windows, speech = windows[kept], speech[kept]
    for span in sorted(_spans(speech), key=lambda span: -_merit(speech, span)):
        excerpt = windows[span].ravel()
        excerpt = excerpt - excerpt.mean()
        if not _is_clipped(excerpt):
            return _levelled(excerpt)
    raise MediaError(
        phrase(
            "{name} is clipped: it was recorded too loud, and the voice would be distorted.",
            name=name,
        ),
        "Record it again with less gain, or further from the microphone.",
        reason=Reason.CLIP_CLIPPED,
    )


def _require_speech(speech: NDArray[np.float32], name: str) -> None:
    length = len(speech) * WINDOW_SECONDS
    spoken = np.count_nonzero(speech >= _SPEECH_FROM) * WINDOW_SECONDS
    fix = "Give a recording in which one person speaks for 6 s or more."
    if not spoken and length >= LEAST_SPEECH_SECONDS:
        raise MediaError(
            phrase("{name} is silent, or has no speech.", name=name), fix, reason=Reason.CLIP_SILENT
        )
    if spoken < LEAST_SPEECH_SECONDS:
        raise MediaError(
            phrase(
                "{name} is too short: it has {spoken:.1f} s of speech, and a voice needs "
                "{least_speech_seconds} s.",
                name=name,
                spoken=spoken,
                least_speech_seconds=LEAST_SPEECH_SECONDS,
            ),
            fix,
            reason=Reason.CLIP_TOO_SHORT,
        )


def _spans(speech: NDArray[np.float32]) -> Iterator[slice]:
    """For each start, the span that ends best."""
    if len(speech) <= _LONGEST:
        yield slice(0, len(speech))
        return
    quiet = speech < _SPEECH_FROM
    before_words = np.flatnonzero(quiet[:-1] & ~quiet[1:])
    for start in sorted({*range(0, len(speech), _STEP_WINDOWS), *before_words.tolist()}):
        ends = range(start + _SHORTEST, min(start + _LONGEST, len(speech)) + 1)
        if ends:
            best = min(ends, key=lambda end: (not quiet[end - 1], -end))
            yield slice(start, best)


def _merit(speech: NDArray[np.float32], span: slice) -> float:
    """Noise and music under the words lower the detector's confidence."""
    inside = speech[span]
    cuts = np.count_nonzero(inside[[0, -1]] >= _SPEECH_FROM)
    return float(inside.mean() - _COST_OF_CUTTING_A_WORD * cuts)


def _is_clipped(excerpt: Samples) -> bool:
    """Judged by its own ceiling, since a clipped recording may have been turned down later."""
    size = np.abs(excerpt)
    ceiling = np.quantile(size, 0.999)
    return any(np.mean(size >= near * ceiling) > most for near, most in _CLIPPED_SHARES.items())


def _levelled(excerpt: Samples) -> Samples:
    """The vocoder copies the loudness of its prompt."""
    levelled = excerpt * min(_LEVEL / excerpt.std(), _HIGHEST_PEAK / np.abs(excerpt).max())
    fade = np.linspace(0, 1, _FADE_SAMPLES)
    levelled[:_FADE_SAMPLES] *= fade
    levelled[-_FADE_SAMPLES:] *= fade[::-1]
    return np.asarray(levelled, np.float32)

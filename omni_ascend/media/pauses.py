"""Cut a recording of any length into pieces that the model can take, between words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from omni_ascend.media.mixing import Samples, in_blocks
from omni_ascend.media.vad import (
    LAG_SECONDS,
    WINDOW_SAMPLES,
    Span,
    speech_probabilities,
    speech_spans,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE

# A cut falls in the last good pause before this, so pieces of speech last about 20 s.
LONGEST_PIECE_SECONDS = 22.0
_FRAME = INPUT_RATE // 50
# Longer than the silence inside a word, as before a "t".
_PAUSE_FRAMES = 15
_SHORTEST_LAST_PIECE = 2 * INPUT_RATE
# Times are stored to the millisecond, so a stored end can miss the true one by this much.
_ROUNDING = INPUT_RATE // 1000
_INAUDIBLE_POWER = 10 ** (-70 / 10)
_FAINT_POWER = 10 ** (-45 / 10)
# Of the power of a piece's loudest moment.
_QUIET_SHARE = 10 ** (-40 / 10)
# The detector also hears this much on either side of where a cut may fall.
_CONTEXT = INPUT_RATE // 2
# Probabilities of speech that differ by less count as equal.
_AS_SPEECHLESS = 0.15
_CLEAR_PAUSE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Piece:
    start: float
    end: float
    samples: Samples = field(repr=False)
    silent: bool
    # When somebody speaks, in seconds of the recording.
    speech: tuple[Span, ...] = ()

    @property
    def sound(self) -> Span:
        """The piece without the quiet at its two ends."""
        power = _frame_power(self.samples)
        frames = np.flatnonzero(power >= _QUIET_SHARE * power.max())
        first, last = int(frames[0]) * _FRAME, int(frames[-1] + 1) * _FRAME
        return self.start + first / INPUT_RATE, min(self.start + last / INPUT_RATE, self.end)


def split_at_pauses(
    blocks: Iterable[Samples],
    max_seconds: float = LONGEST_PIECE_SECONDS,
    *,
    keep: Sequence[tuple[float, float]] = (),
) -> Iterator[Piece]:
    """Every sample lands in exactly one piece, wherever the blocks happen to end.

    Each start and end in `keep` becomes one piece of whatever length, unless it overlaps another.
    """
    start = 0
    for samples in _cut_around(_Tape(blocks), max_seconds, keep):
        yield _piece(start, samples)
        start += len(samples)


def is_silent(samples: Samples) -> bool:
    """Quiet, and with neither speech nor song in it."""
    return _piece(0, samples).silent


def halve(piece: Piece) -> tuple[Piece, Piece]:
    """At the best pause near the middle."""
    start, length = round(piece.start * INPUT_RATE), len(piece.samples)
    cut = _speechless_cut(piece.samples, length * 3 // 8, length * 5 // 8)
    return _piece(start, piece.samples[:cut]), _piece(start + cut, piece.samples[cut:])


def cut_at_pauses(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Quickly, by loudness alone: for clips of one prompt, where a cut word is still heard."""
    return _cut(blocks, LONGEST_PIECE_SECONDS, _quiet_cut)


def _cut(
    blocks: Iterable[Samples],
    max_seconds: float,
    best_cut: Callable[[Samples, int, int], int],
) -> Iterator[Samples]:
    longest = int(max_seconds * INPUT_RATE)
    if longest < 4 * _FRAME:
        raise ValueError(
            phrase(
                "pieces of {max_seconds} s are too short to find pauses in", max_seconds=max_seconds
            )
        )
    shortest_last = min(_SHORTEST_LAST_PIECE, longest // 4)
    held = np.zeros(0, np.float32)
    for block in in_blocks(blocks, longest // 4):
        held = np.concatenate([held, block], dtype=np.float32)
        # Only with this much in hand is a cut sure to leave a last piece of some length.
        while len(held) >= longest + shortest_last:
            cut = best_cut(held, longest // 3, longest)
            yield held[:cut]
            held = held[cut:]
    if len(held) > longest:
        cut = best_cut(held, longest // 3, len(held) - shortest_last)
        yield held[:cut]
        held = held[cut:]
    if len(held):
        yield held


class _Tape:
    """Blocks of samples that can be read up to any position."""

    def __init__(self, blocks: Iterable[Samples]) -> None:
        self._blocks = filter(len, blocks)
        self._held: list[Samples] = []
        self.position = 0

    def read(self, end: int | None = None) -> Iterator[Samples]:
        while (end is None or self.position < end) and self._hold_more_than(0):
            block = self._held.pop(0)
            if end is not None and (wanted := end - self.position) < len(block):
                self._held.insert(0, block[wanted:])
                block = block[:wanted]
            self.position += len(block)
            yield block

    def ends_within(self, samples: int) -> bool:
        return not self._hold_more_than(samples)

    def _hold_more_than(self, samples: int) -> bool:
        while sum(map(len, self._held)) <= samples:
            if (block := next(self._blocks, None)) is None:
                return False
            self._held.append(block)
        return True


def _cut_around(
    tape: _Tape, max_seconds: float, keep: Sequence[tuple[float, float]]
) -> Iterator[Samples]:
    for times in sorted(keep):
        start, end = (round(time * INPUT_RATE) for time in times)
        if start < tape.position:
            continue
        yield from _cut(tape.read(start), max_seconds, _speechless_cut)
        if kept := list(tape.read(end)):
            if tape.ends_within(_ROUNDING):
                kept += tape.read()
            yield np.concatenate(kept)
    yield from _cut(tape.read(), max_seconds, _speechless_cut)


def _piece(start: int, samples: Samples) -> Piece:
    begins, ends = start / INPUT_RATE, (start + len(samples)) / INPUT_RATE
    loudest = _frame_power(samples).max()
    if loudest < _INAUDIBLE_POWER:
        return Piece(begins, ends, samples, silent=True)
    spans = speech_spans(speech_probabilities(samples))
    speech = tuple((begins + first, begins + last) for first, last in spans)
    # The detector misses song and some voices, so whatever is loud or has a pitch is heard too.
    worth_hearing = speech or loudest > _FAINT_POWER or _has_pitch(samples)
    return Piece(begins, ends, samples, not worth_hearing, speech)


def _speechless_cut(samples: Samples, earliest: int, latest: int) -> int:
    """A late, quiet place among those that are least like speech."""
    power = _frame_power(_without_rumble(samples[earliest:latest]))
    stretches = _stretches(power)
    if stretches.min() <= _CLEAR_PAUSE_SHARE * stretches.mean():
        # Checking one place takes a tenth of the time of a search.
        cut = earliest + _last_pause(power, np.True_)
        if _speech_in_frames(samples, cut, 1)[0] < _AS_SPEECHLESS:
            return cut
    speech = _stretches(_speech_in_frames(samples, earliest, len(power)))
    return earliest + _last_pause(power, speech <= speech.min() + _AS_SPEECHLESS)


def _speech_in_frames(samples: Samples, start: int, count: int) -> NDArray[np.float64]:
    first = max(0, start - _CONTEXT)
    found = speech_probabilities(samples[first : start + count * _FRAME + _CONTEXT])
    frames = start - first + _FRAME * (np.arange(count) + 0.5)
    windows = WINDOW_SAMPLES * (np.arange(len(found)) + 0.5) - LAG_SECONDS * INPUT_RATE
    return np.asarray(np.interp(frames, windows, found), np.float64)


def _without_rumble(samples: Samples) -> Samples:
    """Below about 150 Hz there is much noise and little speech."""
    return samples - np.convolve(samples, np.full(80, 1 / 80, np.float32), "same")


def _quiet_cut(samples: Samples, earliest: int, latest: int) -> int:
    return earliest + _last_pause(_frame_power(samples[earliest:latest]), np.True_)


def _last_pause(power: NDArray[np.float64], allowed: NDArray[np.bool_] | np.bool_) -> int:
    """A place in the last allowed stretch that is about as quiet as the quietest one."""
    stretches = _stretches(power)
    levels = np.where(allowed, stretches, np.inf)
    last = np.flatnonzero(levels <= 1.25 * levels.min() + 1e-3 * stretches.mean())[-1]
    stretch = power[last : last + _PAUSE_FRAMES]
    quietest = np.flatnonzero(stretch <= 2 * stretch.min())
    return int(last + quietest[len(quietest) // 2]) * _FRAME + _FRAME // 2


def _stretches(frames: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean over the length of a pause, from each frame on."""
    width = min(_PAUSE_FRAMES, len(frames))
    return np.asarray(np.convolve(frames, np.ones(width) / width, "valid"), np.float64)


def _frame_power(samples: Samples) -> NDArray[np.float64]:
    """Per 20 ms, without the constant offset that cheap microphones add."""
    return np.asarray(_frames(samples, _FRAME).var(axis=1), np.float64)


def _frames(samples: Samples, size: int) -> Samples:
    size = min(size, len(samples))
    return samples[: len(samples) // size * size].reshape(-1, size)


def _has_pitch(samples: Samples) -> bool:
    """Whether some frequency from 200 to 4,200 Hz stands 20 dB above its neighbours."""
    frames = _frames(np.diff(samples), 2048)
    spectra = np.abs(np.fft.rfft(frames * np.hanning(frames.shape[1]), 2048))
    bands = spectra[:, 26:538].reshape(-1, 32)
    return bool(np.any(bands.max(axis=1) > 10 * np.median(bands, axis=1)))

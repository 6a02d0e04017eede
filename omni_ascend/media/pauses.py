"""Cut a recording of any length into pieces that the model can take, between words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from omni_ascend.media.mixing import Samples, in_blocks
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
_HISS_POWER = 10 ** (-50 / 10)


@dataclass(frozen=True, eq=False)
class Piece:
    start: float
    end: float
    samples: Samples = field(repr=False)
    silent: bool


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


def halve(piece: Piece) -> tuple[Piece, Piece]:
    """At the best pause near the middle."""
    start, length = round(piece.start * INPUT_RATE), len(piece.samples)
    cut = _best_cut(piece.samples, length * 3 // 8, length * 5 // 8)
    return _piece(start, piece.samples[:cut]), _piece(start + cut, piece.samples[cut:])


def cut_at_pauses(
    blocks: Iterable[Samples], max_seconds: float = LONGEST_PIECE_SECONDS
) -> Iterator[Samples]:
    longest = int(max_seconds * INPUT_RATE)
    if longest < 4 * _FRAME:
        raise ValueError(f"pieces of {max_seconds} s are too short to find pauses in")
    shortest_last = min(_SHORTEST_LAST_PIECE, longest // 4)
    held = np.zeros(0, np.float32)
    for block in in_blocks(blocks, longest // 4):
        held = np.concatenate([held, block], dtype=np.float32)
        # Only with this much in hand is a cut sure to leave a last piece of some length.
        while len(held) >= longest + shortest_last:
            cut = _best_cut(held, longest // 3, longest)
            yield held[:cut]
            held = held[cut:]
    if len(held) > longest:
        cut = _best_cut(held, longest // 3, len(held) - shortest_last)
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
        yield from cut_at_pauses(tape.read(start), max_seconds)
        if kept := list(tape.read(end)):
            if tape.ends_within(_ROUNDING):
                kept += tape.read()
            yield np.concatenate(kept)
    yield from cut_at_pauses(tape.read(), max_seconds)


def _piece(start: int, samples: Samples) -> Piece:
    end = start + len(samples)
    return Piece(start / INPUT_RATE, end / INPUT_RATE, samples, _is_silent(samples))


def _best_cut(samples: Samples, earliest: int, latest: int) -> int:
    """A place in the last pause that is about as deep as the deepest one."""
    power = _frame_power(samples[earliest:latest])
    width = min(_PAUSE_FRAMES, len(power))
    stretches = np.convolve(power, np.ones(width) / width, "valid")
    last = np.flatnonzero(stretches <= 1.25 * stretches.min() + 1e-3 * stretches.mean())[-1]
    stretch = power[last : last + width]
    quietest = np.flatnonzero(stretch <= 2 * stretch.min())
    return earliest + int(last + quietest[len(quietest) // 2]) * _FRAME + _FRAME // 2


def _frame_power(samples: Samples) -> NDArray[np.float64]:
    """Per 20 ms, without the constant offset that cheap microphones add."""
    size = min(_FRAME, len(samples))
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    return np.asarray(frames.var(axis=1), np.float64)


def _is_silent(samples: Samples) -> bool:
    """Nothing audible, or only a faint and even hiss. In doubt, the model gets to listen."""
    power = _frame_power(samples)
    loudest = power.max()
    if loudest < _INAUDIBLE_POWER:
        return True
    if loudest > _HISS_POWER or loudest > 2 * np.median(power):
        return False
    # Neighbouring samples of a voice are alike; those of hiss are not.
    return bool(np.diff(samples).var() > samples.var())

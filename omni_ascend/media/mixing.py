"""Any rate and number of channels to 16 kHz mono."""

import atexit
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import MediaError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE

Samples = NDArray[np.float32]

_RATES = range(1_000, 768_001)
_CHANNELS = range(1, 65)
# A channel with less than this share of the loudest one's energy is an unused input.
_UNUSED_SHARE = 1e-3
_OPPOSED_CORRELATION = -0.5
_FADE_FRAMES = 256


def check_layout(name: str, rate: float, channels: int) -> None:
    if not _RATES[0] <= rate <= _RATES[-1]:
        raise MediaError(
            phrase("{name} has a sample rate of {rate} Hz.", name=name, rate=rate),
            phrase("Use a rate from {least} to {most} Hz.", least=_RATES[0], most=_RATES[-1]),
        )
    if channels not in _CHANNELS:
        raise MediaError(
            phrase("{name} has {channels} channels.", name=name, channels=channels),
            phrase("Use 1 to {channels}.", channels=_CHANNELS[-1]),
        )


def in_range(samples: Samples) -> Samples:
    """A copy within full scale, with silence for NaN."""
    clipped = np.clip(samples, -1.0, 1.0)
    clipped[np.isnan(clipped)] = 0.0
    return clipped


def in_blocks(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """The same frames again, `size` at a time; only the last block may be shorter."""
    held: list[Samples] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            joined = np.concatenate(held) if len(held) > 1 else block
            whole = count - count % size
            yield from (joined[start : start + size] for start in range(0, whole, size))
            held, count = [joined[whole:]], count - whole
    if count:
        yield np.concatenate(held)


def to_model_rate(blocks: Iterable[Samples], rate: float) -> Iterator[Samples]:
    """Mix and resample blocks of shape (frames, channels)."""
    mono = _mixed(in_range(block) for block in in_blocks(blocks, int(rate) // 2))
    return (in_range(block) for block in resampled(mono, rate, INPUT_RATE) if len(block))


def resampled(blocks: Iterable[Samples], rate: float, new_rate: float) -> Iterator[Samples]:
    if rate == new_rate:
        yield from blocks
        return
    import soxr

    # soxr prints "nanobind: leaked" for a resampler that outlives the interpreter, as it would in
    # a traceback or an unfinished generator that some thread still holds.
    held = [soxr.ResampleStream(rate, new_rate, 1, dtype="float32")]
    atexit.register(release := held.clear)
    try:
        for block in blocks:
            yield held[0].resample_chunk(block)
        yield held[0].resample_chunk(np.zeros(0, np.float32), last=True)
    finally:
        atexit.unregister(release)
        release()


def _mixed(blocks: Iterable[Samples]) -> Iterator[Samples]:
    previous: Samples | None = None
    for block in blocks:
        if block.shape[1] == 1:
            yield block[:, 0]
            continue
        weights = _weights(block, previous)
        mono = np.einsum("fc,c->f", block, weights)
        if previous is not None and not np.array_equal(weights, previous):
            head = block[:_FADE_FRAMES]
            mono[: len(head)] += np.linspace(1, 0, len(head)) * (head @ (previous - weights))
        previous = weights
        yield mono


def _weights(block: Samples, previous: Samples | None) -> Samples:
    """An average in which unused channels do not dilute and inverted ones do not cancel."""
    channels = np.ascontiguousarray(block.T)
    channels = channels - channels.mean(axis=1, keepdims=True)
    energy = np.einsum("cf,cf->c", channels, channels)
    loudest = energy.argmax()
    agreement = np.einsum("cf,f->c", channels, channels[loudest])
    signs = np.where(agreement < _OPPOSED_CORRELATION * np.sqrt(energy * energy[loudest]), -1, 1)
    # Which channel is loudest may change from block to block; the polarity must not.
    signs *= signs[0]
    used = np.count_nonzero(energy >= _UNUSED_SHARE * energy[loudest])
    if previous is not None and not energy[loudest]:
        return previous
    return np.asarray(signs / used, np.float32)

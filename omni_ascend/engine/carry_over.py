"""The vocoder is never reset, so new speech opens with the last 0.16 s of the speech before."""

from dataclasses import replace

from omni_ascend.protocol.events import AudioDelta
from omni_ascend.protocol.turn import SAMPLE_BYTES

_CARRIED_BYTES = 3840 * SAMPLE_BYTES
# A second, less the end that is held back: only the first piece of a process has nothing carried.
_FRESH_BYTES = 20_160 * SAMPLE_BYTES


def without_carry_over(first: AudioDelta) -> AudioDelta:
    """Silence that part of a reply's first piece: it may be another user's."""
    if len(first.pcm) == _FRESH_BYTES or len(first.pcm) <= _CARRIED_BYTES:
        return first
    return replace(first, pcm=bytes(_CARRIED_BYTES) + first.pcm[_CARRIED_BYTES:])

"""Refuse, for a while, an input on which engines keep crashing."""

import time
from collections.abc import Callable

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

_CRASHES_ALLOWED = 2
_MINUTES = 10


class Quarantine:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each crash happened, and on which input. Each costs a reload, so there are few.
        self._crashes: list[tuple[float, int]] = []

    def check(self, turn: Turn) -> None:
        if self._is_barred(turn):
            raise RefusedError(
                f"This input crashed the engine twice, so it is refused for {_MINUTES} minutes.",
                "Change it, or leave out its media. The server's `omni-ascend logs` has more.",
                reason=Reason.INPUT_CRASHES_ENGINE,
            )

    def note_crash(self, turn: Turn) -> bool:
        """Return whether the input is now refused."""
        self._crashes.append((self._clock(), _identity(turn)))
        return self._is_barred(turn)

    def note_success(self, turn: Turn) -> None:
        self._crashes = [crash for crash in self._crashes if crash[1] != _identity(turn)]

    def _is_barred(self, turn: Turn) -> bool:
        oldest = self._clock() - 60 * _MINUTES
        self._crashes = [crash for crash in self._crashes if crash[0] > oldest]
        return sum(crash[1] == _identity(turn) for crash in self._crashes) >= _CRASHES_ALLOWED


def _identity(turn: Turn) -> int:
    """What reaches the model. A new token limit makes no new input."""
    return hash((turn.messages, turn.system + turn.guide, turn.speak, turn.voice, turn.max_slices))

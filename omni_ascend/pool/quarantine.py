"""Refuse, for a while, an input on which engines keep crashing, or a voice that will not load."""

import time
from collections.abc import Callable

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.voices import Profile
from omni_ascend.reasons import Reason

_CRASHES_ALLOWED = 2
_MINUTES = 10


class Quarantine:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each crash happened, and on which input. Each costs a reload, so there are few.
        self._crashes: list[tuple[float, int]] = []

    def check(self, turn: Turn) -> None:
        if self.is_barred(turn):
            raise RefusedError(
                phrase(
                    "This input crashed the engine twice, so it is refused for {minutes} minutes.",
                    minutes=_MINUTES,
                ),
                "Change it, or leave out its media. The server's `omni-ascend logs` has more.",
                reason=Reason.INPUT_CRASHES_ENGINE,
            )

    def note_crash(self, turn: Turn) -> bool:
        """Return whether the input is now refused."""
        self._crashes.append((self._clock(), _identity(turn)))
        return self.is_barred(turn)

    def note_success(self, turn: Turn) -> None:
        self._crashes = [crash for crash in self._crashes if crash[1] != _identity(turn)]

    def is_barred(self, turn: Turn) -> bool:
        oldest = self._clock() - 60 * _MINUTES
        self._crashes = [crash for crash in self._crashes if crash[0] > oldest]
        return sum(crash[1] == _identity(turn) for crash in self._crashes) >= _CRASHES_ALLOWED


class BadVoices:
    """Each try costs everyone a load. A voice that is stored anew is another edition."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        # For each edition: its failed loads in a row, and when and why the last one failed.
        self._failures: dict[str, tuple[int, float, OmniError]] = {}

    def refusal(self, profile: Profile) -> RefusedError | None:
        if not profile.voice or profile.voice not in self._failures:
            return None
        count, when, error = self._failures[profile.voice]
        if self._clock() - when > 60 * _MINUTES:
            return None
        if error.reason == Reason.VOICE_UNUSABLE:
            return RefusedError(error.cause, error.fix, reason=error.reason)
        if count < _CRASHES_ALLOWED:
            return None
        return RefusedError(
            phrase(
                "The engine failed twice to load the voice {voice_name}, so that voice is "
                "refused for {minutes} minutes.",
                voice_name=profile.voice_name,
                minutes=_MINUTES,
            ),
            "Choose another voice. The server's `omni-ascend logs` has more.",
            reason=Reason.VOICE_UNUSABLE,
        )

    def note_failure(self, profile: Profile, error: OmniError) -> None:
        if profile.voice and error.reason not in (Reason.DISK_FULL, Reason.UNKNOWN_VOICE):
            count = self._failures[profile.voice][0] if profile.voice in self._failures else 0
            self._failures[profile.voice] = count + 1, self._clock(), error

    def note_success(self, profile: Profile) -> None:
        self._failures.pop(profile.voice or "", None)


def _identity(turn: Turn) -> int:
    """What reaches the model. A new token limit makes no new input."""
    return hash((turn.messages, turn.system + turn.guide, turn.speak, turn.voice))

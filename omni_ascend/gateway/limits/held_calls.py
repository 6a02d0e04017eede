"""When a call must give its engine up. No I/O and no clock.

A call cannot be replayed, so it ends only for somebody else who waits.
"""

from dataclasses import dataclass

from omni_ascend.errors import BusyError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings


@dataclass(eq=False)
class HeldCall:
    caller: Caller
    # When either side last made a sound, as far as that has been checked.
    sounded_at: float


class HeldCalls:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # The oldest first.
        self.calls: list[HeldCall] = []

    def reason_to_end(self, call: HeldCall, engines: int, now: float) -> BusyError | None:
        """To be asked while another caller waits for one of the `engines`."""
        silence, most = self._settings.call_silence, self._settings.max_calls_per_caller
        if now - call.sounded_at >= silence:
            return BusyError(
                phrase(
                    "The call was silent for {silence:g} s while others waited (--call-silence).",
                    silence=silence,
                ),
                "Call again.",
                reason=Reason.CALL_SILENT,
            )
        own = [each for each in self.calls if each.caller == call.caller]
        if len(self.calls) >= engines and len(own) > most and call is own[-1]:
            return BusyError(
                phrase(
                    "Calls held every engine while others waited, and one caller may then "
                    "keep {most} (--max-calls-per-caller).",
                    most=most,
                ),
                "Call again when an engine is free.",
                reason=Reason.TOO_MANY_CALLS,
            )
        return None

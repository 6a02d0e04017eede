"""What a lease tells of its work, for the metrics, the request log and the usage counts."""

from typing import Literal, Protocol

from omni_ascend.protocol.events import Done
from omni_ascend.usage.tally import Tally

# A turn's timings count from its start, and a call's from the last chunk of input.
Timing = Literal["queue_wait", "waking", "first_text", "first_audio", "first_in_call", "turn"]


class Observer(Protocol):
    """One lease may get several engines, and answer many turns."""

    def admit(self) -> None:
        """Before each wait, turn and chunk of a call. It raises if the caller may have no more."""

    def used(self, tally: Tally, /) -> None:
        """Also for a turn that failed, or whose caller has left."""

    def timed(self, engine: str, timing: Timing, seconds: float) -> None: ...

    def answered(self, done: Done) -> None: ...

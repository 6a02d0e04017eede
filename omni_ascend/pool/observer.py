"""What a lease tells of its work, for the metrics and the request log."""

from typing import Literal, Protocol

from omni_ascend.protocol.events import Done

# A turn's timings count from its start, and a call's from the last chunk of input.
Timing = Literal["queue_wait", "waking", "first_text", "first_audio", "first_in_call", "turn"]


class Observer(Protocol):
    """One lease may get several engines, and answer many turns."""

    def timed(self, engine: str, timing: Timing, seconds: float) -> None: ...

    def answered(self, done: Done) -> None: ...

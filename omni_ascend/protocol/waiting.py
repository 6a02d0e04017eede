"""Why a request has no engine yet."""

from dataclasses import dataclass
from typing import Literal

# busy        others are ahead
# loading     the server's first load
# reloading   an engine loads another mode or voice, as planned
# restarting  an engine failed, or was recycled
# held        the load that it needs is put off, for the sake of others
Why = Literal["busy", "loading", "reloading", "restarting", "held"]
_REASONS = {
    "busy": "The server is busy.",
    "loading": "The server is loading the model.",
    "reloading": "An engine is loading another mode or voice.",
    "restarting": "An engine is restarting.",
}


@dataclass(frozen=True)
class Wait:
    why: Why
    # Counted from 1.
    position: int = 1
    # A load's usual length, or how long a hold lasts at most. None if that is not known.
    seconds: int | None = None

    def reason(self) -> str:
        if self.why == "held":
            return (
                "The request needs a reload, which is put off while others use the engine, "
                f"for at most {self.seconds} s."
            )
        reason = _REASONS.get(self.why, _REASONS["busy"])
        return f"{reason} A load usually takes {self.seconds} s." if self.seconds else reason

    def describe(self) -> str:
        return f"{self.reason()} Your place in the queue: {self.position}."

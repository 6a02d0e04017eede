"""Why a request has no engine yet."""

from dataclasses import dataclass
from typing import Literal

from omni_ascend.phrases import phrase

# busy        others are ahead
# loading     the server's first load
# reloading   an engine loads another mode or voice, as planned
# restarting  an engine failed, or was recycled
# waking      an engine that slept (--unload-after) loads again
# held        the load that it needs is put off, for the sake of others
Why = Literal["busy", "loading", "reloading", "restarting", "waking", "held"]
_REASONS = {
    "busy": "The server is busy.",
    "loading": "The server is loading the model.",
    "reloading": "An engine is loading another mode or voice.",
    "restarting": "An engine is restarting.",
    "waking": "The model was unloaded while nobody used it, and is being loaded.",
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
            return phrase(
                "The request needs a reload, which is put off while others use the "
                "engine, for at most {seconds} s.",
                seconds=self.seconds,
            )
        reason = _REASONS.get(self.why, _REASONS["busy"])
        return (
            phrase(
                "{reason} A load usually takes {seconds} s.", reason=reason, seconds=self.seconds
            )
            if self.seconds
            else reason
        )

    def describe(self) -> str:
        return phrase(
            "{reason} Your place in the queue: {position}.",
            reason=self.reason(),
            position=self.position,
        )

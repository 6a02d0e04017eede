"""Why a request has no engine yet."""

from dataclasses import dataclass
from typing import Literal

# busy        others are ahead
# loading     the server's first load
# reloading   an engine loads another mode or voice, as planned
# restarting  an engine failed, or was recycled
# held        the load that it needs is put off, for the sake of others
Why = Literal["busy", "loading", "reloading", "restarting", "held"]


@dataclass(frozen=True)
class Wait:
    why: Why
    # Counted from 1.
    position: int = 1
    # A load's usual length, or how long a hold lasts at most. None if that is not known.
    seconds: int | None = None

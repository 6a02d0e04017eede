"""One budget for all the input that is held for clients who have no engine yet."""

from collections import Counter

from omni_ascend.errors import BusyError
from omni_ascend.gateway.caller import CALLER
from omni_ascend.reasons import Reason

# Small requests still get in when large ones have filled the room.
_SMALL_BYTES = 2**16


class WaitingRoom:
    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._held: dict[object, tuple[str, int]] = {}
        self._by_caller: Counter[str] = Counter()

    @property
    def total(self) -> int:
        return self._by_caller.total()

    def hold(self, owner: object, size: int, caller: str | None = None) -> None:
        """Set what `owner` holds. One client alone is bound only by the limits on its input."""
        caller, before = self._held.get(owner) or (CALLER.get() if caller is None else caller, 0)
        others, budget = self.total - before, self._megabytes * 2**20
        if others and size > _SMALL_BYTES and others + size > budget:
            # A second budget serves those whom another caller's flood would shut out.
            own = self._by_caller[caller] - before
            share = budget // len(self._by_caller.keys() | {caller})
            if (own and own + size > share) or others + size > 2 * budget:
                raise BusyError(
                    f"The server is busy, and its waiting clients already hold "
                    f"{self._megabytes} MiB of input (--max-waiting-mb).",
                    "Try again shortly.",
                    reason=Reason.WAITING_MEMORY_FULL,
                )
        self._held[owner] = caller, size
        self._by_caller[caller] += size - before

    def release(self, owner: object) -> None:
        caller, size = self._held.pop(owner, ("", 0))
        self._by_caller -= Counter({caller: size})

"""One budget for all the input that is held for clients who have no engine yet."""

from collections.abc import Iterable

from omni_ascend.errors import BusyError
from omni_ascend.protocol.turn import Clip, Part, Picture
from omni_ascend.reasons import Reason


class WaitingRoom:
    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._held: dict[object, int] = {}
        self.total = 0

    def hold(self, owner: object, size: int) -> None:
        """Set what `owner` holds. One client alone is bound only by the limits on its input."""
        others = self.total - self._held.get(owner, 0)
        # Small requests still get in when large ones have filled the room.
        if others and size > 2**16 and others + size > self._megabytes * 2**20:
            raise BusyError(
                f"The server is busy, and its waiting clients already hold "
                f"{self._megabytes} MiB of input (--max-waiting-mb).",
                "Try again shortly.",
                reason=Reason.WAITING_MEMORY_FULL,
            )
        self._held[owner] = size
        self.total = others + size

    def release(self, owner: object) -> None:
        self.total -= self._held.pop(owner, 0)


def size_of(parts: Iterable[Part]) -> int:
    return sum(len(_content(part)) for part in parts)


def _content(part: Part) -> bytes | str:
    if isinstance(part, Clip):
        return part.pcm
    return part.jpeg if isinstance(part, Picture) else part.text

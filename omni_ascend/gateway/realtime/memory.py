"""A session's part of the memory that all Realtime sessions share."""

from collections.abc import Callable
from dataclasses import dataclass

from omni_ascend.gateway.limits.budgets import Budget
from omni_ascend.gateway.realtime.items import Item, ItemList
from omni_ascend.protocol.caller import Caller


@dataclass(eq=False)
class SessionMemory:
    """The session's own history gives way first. A refusal costs it nothing."""

    _budget: Budget
    _caller: Caller
    _items: ItemList
    # The bytes that it holds beside its items, none of which can give way.
    _other_bytes: Callable[[], int]

    def add(self, item: Item, index: int | None = None) -> None:
        other = self._other_bytes()
        if self._items.size + item.size > self._room_beside(other, item.size):
            self._budget.check(self, other + self._items.least_size(item, index), self._caller)
        self._items.add(item, index)
        self.settle()

    def reserve(self, more: int) -> None:
        """For what is not an item. It is held until the next `settle`."""
        other = self._other_bytes() + more
        if more > 0 and self._items.size > self._room_beside(other):
            self._budget.check(self, other + self._items.least_size(), self._caller)
        self._hold(other)

    def settle(self) -> None:
        """Count what the session holds now."""
        self._hold(self._other_bytes())

    def release(self) -> None:
        self._budget.release(self)

    def _hold(self, other: int) -> None:
        self._items.shrink_to(self._room_beside(other))
        self._budget.note(self, other + self._items.size, self._caller)

    def _room_beside(self, other: int, coming: int = 0) -> int:
        """For items. Asking goes through all sessions, which a small one is spared."""
        if other + self._items.size + coming <= self._budget.always_fits:
            return self._budget.always_fits - other
        return self._budget.room_for(self, self._caller) - other

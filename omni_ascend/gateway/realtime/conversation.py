"""A session's items, with the events that keep the client's copy of them in step."""

from collections.abc import Callable

from omni_ascend.gateway.realtime.item_fields import describe
from omni_ascend.gateway.realtime.items import Item, ItemList
from omni_ascend.gateway.voice_sessions.events import new_id


class AnnouncedItems(ItemList):
    def __init__(self, most_bytes: int, send: Callable[..., None]) -> None:
        super().__init__(most_bytes)
        self.id = new_id("conv")
        self._send = send

    def previous_id(self, item: Item) -> str | None:
        previous = self.before(item)
        return previous.id if previous else None

    def announce(self, item: Item, *stages: str, **extras: object) -> None:
        """A stage is `added` or `done`. An item that the client has deleted has neither."""
        for stage in stages if self.find(item.id) is item else ():
            self._send(
                f"conversation.item.{stage}",
                previous_item_id=self.previous_id(item),
                item=describe(item),
                **extras,
            )

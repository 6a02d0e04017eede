"""A voice session's conversation: items that a client edits by id, and the messages they make."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise, takewhile
from typing import Literal

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.history import exchange_starts
from omni_ascend.protocol.tools.offers import ToolCall, calling_message, results_message
from omni_ascend.protocol.turn import Message, Part, Picture, Text, size_of
from omni_ascend.reasons import Reason
from omni_ascend.speech.playback import SpokenReply

MOST_ITEMS = 2000
# Video arrives as a picture a second, whether or not anybody asks about it.
MOST_FRAMES = 4

ItemKind = Literal["system", "user", "assistant", "function_call", "function_call_output"]
_TOOL_BALANCES = {"function_call": 1, "function_call_output": -1}


@dataclass
class Content:
    # As the client knows it, such as `input_audio`.
    type: str
    parts: tuple[Part, ...]
    transcript: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))


@dataclass(eq=False)
class Item:
    """One that has given way keeps its place and id but no content, as clients still name it."""

    id: str
    kind: ItemKind
    content: list[Content] = field(default_factory=list)
    status: str = "completed"
    call_id: str = ""
    name: str = ""
    spoken: SpokenReply | None = None
    # Whether a response has read it, and whether the model then could not take its message.
    asked: bool = False
    refused: bool = False

    @property
    def role(self) -> str:
        roles = {"function_call": "assistant", "function_call_output": "user"}
        return roles.get(self.kind, self.kind)

    @property
    def parts(self) -> list[Part]:
        return [part for content in self.content for part in content.parts if part != Text("")]

    @property
    def text(self) -> str:
        return "\n".join(content.text for content in self.content)

    @property
    def is_in_dialogue(self) -> bool:
        if not self.content or self.kind == "system":
            return False
        return bool(self.call_id or self.parts)

    @property
    def is_frame(self) -> bool:
        parts = self.parts
        return self.kind == "user" and len(parts) == 1 and isinstance(parts[0], Picture)

    def truncate(self, played_ms: float) -> int:
        """Keep only what was heard. Returns `played_ms`, or the sound's length if that is less."""
        if not self.spoken:
            return 0
        played_ms = min(played_ms, self.spoken.audio_ms)
        for content in self.content:
            heard = min(content.text, self.spoken.heard(played_ms), key=len)
            content.parts = (Text(heard),)
        return round(played_ms)

    def forget(self) -> None:
        self.content, self.spoken = [], None


class ItemList:
    """In order, and within `most_bytes` and `MOST_ITEMS`: the oldest exchanges give way."""

    def __init__(self, most_bytes: int) -> None:
        self.items: list[Item] = []
        self._most_bytes = most_bytes
        # What was left out since `take_losses`.
        self._losses = dict.fromkeys(("exchanges", "pictures", "refused items"), 0)

    def find(self, item_id: str) -> Item | None:
        return next((item for item in self.items if item.id == item_id), None)

    def before(self, item: Item) -> Item | None:
        index = self.items.index(item)
        return self.items[index - 1] if index else None

    def add(self, item: Item, index: int | None = None) -> None:
        """At the end, or at `index`. Nothing changes if it is refused."""
        index = len(self.items) if index is None else index
        self._check_room(item, index)
        self.items.insert(index, item)
        unanswered = self._unanswered()
        if item.is_frame:
            frames = [each for each in unanswered if each.is_frame and not each.asked]
            self._lose("pictures", frames[:-MOST_FRAMES])
        elif item.role == "user":
            self._lose("refused items", [each for each in unanswered if each.refused])
        if _size(self.items) > self._most_bytes:
            self._make_room()
        while len(self.items) > MOST_ITEMS:
            if blank := next((each for each in self.items if _is_blank(each, item)), None):
                self.items.remove(blank)
            elif not self.forget_exchanges(1):
                break

    def place_after(self, earlier: Iterable[Item]) -> int:
        """For a reply to `earlier`: what has been added at the end since is not answered by it."""
        known = set(earlier)
        return max((at + 1 for at, item in enumerate(self.items) if item in known), default=0)

    def delete(self, item: Item) -> None:
        self.items.remove(item)
        item.forget()

    def forget_exchanges(self, count: int) -> int:
        """The oldest, and never the last. Returns how many there were."""
        dialogue = [item for item in self.items if item.is_in_dialogue]
        starts = _starts(dialogue)
        count = min(count, len(starts) - 1)
        for item in dialogue[: starts[count]]:
            item.forget()
        self._losses["exchanges"] += count
        return count

    def ask(self) -> list[Item]:
        """The items for a response to read."""
        for item in self.items:
            item.asked = True
        return list(self.items)

    def note_refusal(self, asked: Iterable[Item]) -> None:
        """The unanswered ones give way to the next message, which they would otherwise sink."""
        for item in set(asked).intersection(self._unanswered()):
            item.refused = True

    def take_losses(self) -> dict[str, int]:
        losses, self._losses = self._losses, dict.fromkeys(self._losses, 0)
        return {what: count for what, count in losses.items() if count}

    def _make_room(self) -> None:
        """A quarter more than is needed: after each cut the engine must read everything again."""
        dialogue = [item for item in self.items if item.is_in_dialogue]
        starts = _starts(dialogue)
        excess = _size(self.items) - self._most_bytes * 3 // 4
        freed = list(accumulate(_size(dialogue[start:end]) for start, end in pairwise(starts)))
        self.forget_exchanges(bisect_left(freed, excess) + 1)

    def _unanswered(self) -> list[Item]:
        newest_first = (item for item in reversed(self.items) if item.is_in_dialogue)
        return list(takewhile(lambda item: item.role == "user", newest_first))[::-1]

    def _last_exchange_beside(self, new: Item, index: int) -> list[Item]:
        """The other items of what would be the last exchange, with `new` at `index`."""
        items = [*self.items[:index], new, *self.items[index:]]
        dialogue = [item for item in items if item.is_in_dialogue]
        return [item for item in dialogue[_starts(dialogue)[-1] :] if item is not new]

    def _lose(self, what: str, items: Sequence[Item]) -> None:
        self._losses[what] += len(items)
        for item in items:
            item.forget()

    def _check_room(self, item: Item, index: int) -> None:
        """Against what cannot give way to it. A reply being made always gets in."""
        if item.status == "in_progress":
            return
        staying = self._last_exchange_beside(item, index)
        if item.role == "user" and not item.is_frame:
            staying = [each for each in staying if not each.refused]
        staying += [item, *(each for each in self.items if each.kind == "system")]
        if _size(staying) > self._most_bytes or len(staying) > MOST_ITEMS:
            raise RefusedError(
                f"The items that wait for an answer would pass {self._most_bytes // 2**20} MiB "
                f"or {MOST_ITEMS} items.",
                "Ask for a response, or delete some.",
                reason=Reason.CONVERSATION_FULL,
            )


def system_text(instructions: str, items: Iterable[Item]) -> str:
    """The model has one system turn, so system items follow the instructions there."""
    texts = [instructions, *(item.text for item in items if item.kind == "system")]
    return "\n".join(filter(None, texts))


def messages_of(items: Iterable[Item]) -> tuple[Message, ...]:
    """Neighbours of one role make one message, such as a picture and a spoken question."""
    dialogue = [item for item in items if item.is_in_dialogue]
    calls = {item.call_id: at for at, item in enumerate(dialogue) if item.kind == "function_call"}
    messages = []
    for (role, is_result), run in groupby(dialogue, _speaker):
        group = list(run)
        if is_result:
            group.sort(key=lambda item: calls.get(item.call_id, len(dialogue)))
            messages.append(results_message(item.parts for item in group))
            continue
        parts = tuple(part for item in group if not item.call_id for part in item.parts)
        if called := [ToolCall(each.call_id, each.name, each.text) for each in group if each.name]:
            messages.append(calling_message(parts, called))
        else:
            messages.append(Message("user" if role == "user" else "assistant", parts))
    return tuple(messages)


def _starts(dialogue: Sequence[Item]) -> list[int]:
    balances = [_TOOL_BALANCES.get(item.kind, 0) for item in dialogue]
    return exchange_starts([item.role for item in dialogue], balances)


def _speaker(item: Item) -> tuple[str, bool]:
    return item.role, item.kind == "function_call_output"


def _is_blank(item: Item, newest: Item) -> bool:
    unread = not item.is_in_dialogue and not (item.kind == "system" and item.parts)
    return unread and item is not newest and item.status != "in_progress"


def _size(items: Iterable[Item]) -> int:
    return size_of(part for item in items for content in item.content for part in content.parts)

"""A voice session's conversation: items that a client edits by id, and the messages they make."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from typing import Literal

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.openai.tool_messages import ToolUse, from_items
from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat
from omni_ascend.protocol.history import exchange_starts
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.turn import Clip, Message, Part, Picture, Text, size_of
from omni_ascend.reasons import Reason
from omni_ascend.speech.playback import SpokenReply

MOST_ITEMS = 2000
# Video arrives as a picture a second, whether or not anybody asks about it.
MOST_FRAMES = 4

ItemKind = Literal["system", "user", "assistant", "function_call", "function_call_output"]
_TOOL_BALANCES = {"function_call": 1, "function_call_output": -1}
_NO_TEXT = Text("")


@dataclass
class Content:
    # As the client knows it, such as `input_audio`.
    type: str
    parts: tuple[Part, ...]
    transcript: str | None = None
    # Sound that the model does not read, kept for `retrieve`: a reply as it was sent, or speech
    # that was only to be transcribed.
    recording: bytes | Clip = b""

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
    spoken_format: AudioFormat = field(default_factory=AudioFormat)
    # Whether a response has read it, and whether the model then could not take its message.
    asked: bool = False
    refused: bool = False

    @property
    def role(self) -> str:
        roles = {"function_call": "assistant", "function_call_output": "user"}
        return roles.get(self.kind, self.kind)

    @property
    def parts(self) -> list[Part]:
        return [part for content in self.content for part in content.parts if part != _NO_TEXT]

    @property
    def size(self) -> int:
        return size_of(part for content in self.content for part in content.parts)

    @property
    def recording_size(self) -> int:
        kept = (content.recording for content in self.content)
        return sum(len(each.pcm if isinstance(each, Clip) else each) for each in kept)

    @property
    def text(self) -> str:
        return "\n".join(content.text for content in self.content)

    @property
    def is_in_dialogue(self) -> bool:
        if not self.content or self.kind == "system":
            return False
        parts = (part for content in self.content for part in content.parts)
        return bool(self.call_id) or any(part != _NO_TEXT for part in parts)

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
            if isinstance(content.recording, bytes):
                content.recording = content.recording[: self.spoken_format.size(played_ms)]
        return round(played_ms)

    def retire(self) -> None:
        """Its speech has been transcribed, and no reply will read it."""
        for content in self.content:
            if clips := [part for part in content.parts if isinstance(part, Clip)]:
                content.parts, content.recording = (), Clip.joined(clips)

    def forget(self) -> None:
        self.content, self.spoken = [], None


@dataclass
class _Passing:
    """The unanswered items that later ones can push out."""

    frames: list[Item] = field(default_factory=list)
    refused: list[Item] = field(default_factory=list)


class ItemList:
    """In order, and within `most_bytes` and `MOST_ITEMS`: recordings give way, then old exchanges.

    While there is room, adding an item does not go through the others.
    """

    def __init__(self, most_bytes: int) -> None:
        self.items: list[Item] = []
        self.size = 0
        self._most_bytes = most_bytes
        self._by_id: dict[str, Item] = {}
        self._sizes: dict[Item, int] = {}
        # The sizes of their recordings, oldest first. Of the two, `size` is the sum.
        self._recorded: dict[Item, int] = {}
        # None after an edit that may have changed which items are unanswered.
        self._passing: _Passing | None = None
        # What was left out since `take_losses`.
        self._losses = dict.fromkeys(("exchanges", "pictures", "refused items"), 0)

    def find(self, item_id: str) -> Item | None:
        return self._by_id.get(item_id)

    def before(self, item: Item) -> Item | None:
        index = self.index(item)
        return self.items[index - 1] if index else None

    def index(self, item: Item) -> int:
        return len(self.items) - 1 if self.items[-1] is item else self.items.index(item)

    def add(self, item: Item, index: int | None = None) -> None:
        """At the end, or at `index`. Nothing changes if it is refused."""
        index = len(self.items) if index is None else index
        self._check_room(item, index)
        self.items.insert(index, item)
        self._by_id[item.id], self._sizes[item] = item, 0
        self._measure(item)
        self._push_out_for(item, index)
        self.shrink_to(self._most_bytes)
        while len(self.items) > MOST_ITEMS:
            if blank := self._first_blank(item):
                self._remove(blank)
            elif not self._forget_quarter():
                break

    def note_change(self, item: Item) -> None:
        """Its content was written or cut."""
        if item in self._sizes:
            self._measure(item)
            self._passing = None

    def place_after(self, earlier: Iterable[Item]) -> int:
        """For a reply to `earlier`: what has been added at the end since is not answered by it."""
        known = set(earlier)
        return max((at + 1 for at, item in enumerate(self.items) if item in known), default=0)

    def delete(self, item: Item) -> None:
        if item.role == "assistant":
            self._passing = None
        self._remove(item)
        item.forget()

    def forget_exchanges(self, count: int) -> int:
        """The oldest, and never the last. Returns how many there were."""
        dialogue = self._dialogue()
        starts = _starts(dialogue)
        count = min(count, len(starts) - 1)
        self._forget(dialogue[: starts[count]])
        self._losses["exchanges"] += count
        return count

    def shrink_to(self, most_bytes: int) -> None:
        """A quarter more than is needed: after each cut the engine must read everything again."""
        while self.size > most_bytes and self._recorded:
            oldest = next(iter(self._recorded))
            for content in oldest.content:
                content.recording = b""
            self._measure(oldest)
        if self.size <= most_bytes:
            return
        dialogue = self._dialogue()
        spans = pairwise(_starts(dialogue))
        freed = list(accumulate(self._size_of(dialogue[start:end]) for start, end in spans))
        self.forget_exchanges(bisect_left(freed, self.size - most_bytes * 3 // 4) + 1)

    def least_size(self, new: Item | None = None, index: int | None = None) -> int:
        """The bytes that cannot give way, with `new` at the end or at `index`."""
        staying = self._staying(new, len(self.items) if index is None else index)
        return self._size_of(staying) + (new.size if new else 0)

    def ask(self) -> list[Item]:
        """The items for a response to read."""
        for item in self.items:
            item.asked = True
        self._passing = None
        return list(self.items)

    def note_refusal(self, asked: Iterable[Item]) -> None:
        """The unanswered ones give way to the next message, which they would otherwise sink."""
        for item in set(asked).intersection(self._unanswered()):
            item.refused = True
        self._passing = None

    def take_losses(self) -> dict[str, int]:
        losses, self._losses = self._losses, dict.fromkeys(self._losses, 0)
        return {what: count for what, count in losses.items() if count}

    def _push_out_for(self, item: Item, index: int) -> None:
        """A picture pushes out older pictures, and a message what the model could not take."""
        passing = self._passing
        if item.role != "user":
            waiting = {*passing.frames, *passing.refused} if passing else None
            if waiting and not waiting.isdisjoint(self.items[:index]):  # it may answer them
                self._passing = None
            return
        if not passing or (item.is_frame and item is not self.items[-1]):
            unanswered = self._unanswered()
            passing = self._passing = _Passing(
                [each for each in unanswered if each.is_frame and not each.asked],
                [each for each in unanswered if each.refused],
            )
        elif item.is_frame:
            passing.frames.append(item)
        if item.is_frame:
            frames = [each for each in passing.frames if each.content]
            self._lose("pictures", frames[:-MOST_FRAMES])
            passing.frames = frames[-MOST_FRAMES:]
        else:
            self._lose("refused items", [each for each in passing.refused if each.content])
            passing.refused = []

    def _dialogue(self) -> list[Item]:
        return [item for item in self.items if item.is_in_dialogue]

    def _unanswered(self) -> list[Item]:
        newest_first = (item for item in reversed(self.items) if item.is_in_dialogue)
        return list(takewhile(lambda item: item.role == "user", newest_first))[::-1]

    def _staying(self, new: Item | None, index: int) -> list[Item]:
        """The system items, and the others of what would be the last exchange with `new`."""
        items = [*self.items[:index], new, *self.items[index:]]
        dialogue = [item for item in items if item and item.is_in_dialogue]
        staying = [item for item in dialogue[_starts(dialogue)[-1] :] if item is not new]
        if new and new.role == "user" and not new.is_frame:
            staying = [each for each in staying if not each.refused]
        return staying + [each for each in self.items if each.kind == "system"]

    def _check_room(self, item: Item, index: int) -> None:
        """Against what cannot give way to it. A reply being made always gets in."""
        has_place = len(self.items) < MOST_ITEMS or self._first_blank(item)
        if item.status == "in_progress" or (
            has_place and self.size + item.size <= self._most_bytes
        ):
            return
        staying = self._staying(item, index)
        if self._size_of(staying) + item.size > self._most_bytes or len(staying) >= MOST_ITEMS:
            raise RefusedError(
                f"The items that wait for an answer would pass {self._most_bytes // 2**20} MiB "
                f"or {MOST_ITEMS} items.",
                "Ask for a response, or delete some.",
                reason=Reason.CONVERSATION_FULL,
            )

    def _first_blank(self, newest: Item) -> Item | None:
        return next((each for each in self.items if _is_blank(each, newest)), None)

    def _forget_quarter(self) -> int:
        return self.forget_exchanges(max(len(_starts(self._dialogue())) // 4, 1))

    def _lose(self, what: str, items: Sequence[Item]) -> None:
        self._losses[what] += len(items)
        self._forget(items)

    def _forget(self, items: Iterable[Item]) -> None:
        for item in items:
            item.forget()
            self._measure(item)

    def _remove(self, item: Item) -> None:
        del self.items[self.index(item)], self._by_id[item.id]
        self.size -= self._sizes.pop(item) + self._recorded.pop(item, 0)

    def _measure(self, item: Item) -> None:
        before = self._sizes[item] + self._recorded.get(item, 0)
        self._sizes[item], self._recorded[item] = item.size, item.recording_size
        self.size += self._sizes[item] + self._recorded[item] - before
        if not self._recorded[item]:
            del self._recorded[item]

    def _size_of(self, items: Iterable[Item]) -> int:
        return sum(self._sizes[item] for item in items)


def system_text(instructions: str, items: Iterable[Item]) -> str:
    """The model has one system turn, so system items follow the instructions there."""
    texts = [instructions, *(item.text for item in items if item.kind == "system")]
    return "\n".join(filter(None, texts))


def messages_of(items: Iterable[Item]) -> tuple[Message, ...]:
    """Neighbours of one role make one message, such as a picture and a spoken question."""
    return from_items(_as_message(item) for item in items if item.is_in_dialogue)


def _as_message(item: Item) -> tuple[Message, ToolUse]:
    if item.kind == "function_call":
        return Message("assistant", ()), ToolUse((ToolCall(item.call_id, item.name, item.text),))
    message = Message("user" if item.role == "user" else "assistant", tuple(item.parts))
    return message, ToolUse(answers=item.call_id or None)


def _starts(dialogue: Sequence[Item]) -> list[int]:
    balances = [_TOOL_BALANCES.get(item.kind, 0) for item in dialogue]
    return exchange_starts([item.role for item in dialogue], balances)


def _is_blank(item: Item, newest: Item) -> bool:
    unread = not item.is_in_dialogue and not (item.kind == "system" and item.parts)
    return unread and item is not newest and item.status != "in_progress"

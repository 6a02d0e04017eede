"""A request's `input`, after the history of the response that it goes on from."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.openai.parameters import cannot_honour
from omni_ascend.gateway.openai.tool_messages import ToolUse, from_items
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.messages import DETAILS, read_file
from omni_ascend.gateway.parsing.part_reader import PartReader
from omni_ascend.gateway.responses.store import WHY_NOT_KEPT, Entry, ResponseStore
from omni_ascend.gateway.state import Visit
from omni_ascend.phrases import phrase
from omni_ascend.protocol.history import LIMITS, exchange_starts
from omni_ascend.protocol.plan import check_characters, too_long
from omni_ascend.protocol.tiling import with_most_slices
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.turn import Message, Notice, Part, Role, Text
from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError

_MOST_ITEMS = 10_000
_LONGEST_ID = 256
_ITEM_TYPES = ("message", "function_call", "function_call_output", "reasoning", "item_reference")
_ROLES: tuple[Role | Literal["system", "developer"], ...] = (
    "user",
    "assistant",
    "system",
    "developer",
)
_TEXT_TYPES = ("input_text", "output_text", "text", "refusal")
_PART_TYPES = (*_TEXT_TYPES, "input_image", "input_audio", "input_file")


class NotKeptError(FieldError):
    def __init__(self, fields: Fields, key: str, reason: Reason) -> None:
        self.wanted_id = fields.text(key)
        problem = phrase("is {value!r}, which was not found.", value=self.wanted_id)
        super().__init__(fields.name(key), problem, WHY_NOT_KEPT, reason=reason)


@dataclass(frozen=True)
class InputItems:
    system: tuple[Entry, ...]
    dialogue: tuple[Entry, ...]
    # The exchanges that have been left out.
    lost: int = 0
    # About the files of the last exchange.
    notices: tuple[Notice, ...] = ()

    def messages(self) -> tuple[Message, ...]:
        return from_items(
            (Message("user" if each.role == "user" else "assistant", each.parts), each.use)
            for each in self.dialogue
        )

    def without_oldest(self, exchanges: int) -> "InputItems":
        start = _starts(self.dialogue)[: exchanges + 1][-1]
        return replace(self, dialogue=self.dialogue[start:], lost=self.lost + exchanges)


@dataclass(frozen=True)
class _Unread:
    """An item whose place in the conversation is known. Its content may be in `holder[key]`."""

    entry: Entry
    holder: Fields | None = None
    key: str = "content"


@dataclass
class InputReader:
    """For one request."""

    _visit: Visit
    _store: ResponseStore
    _characters: int = 0
    _pieces: int = 0
    _parts: PartReader = field(init=False)

    def __post_init__(self) -> None:
        self._parts = PartReader(self._visit)

    async def read(self, body: Fields, *, fit: bool) -> InputItems:
        """Exchanges are read newest first. With `fit`, only for as long as the limits allow."""
        items = [*map(_Unread, self._history(body)), *await self._items(body)]
        system = [await self._entry(each) for each in items if each.entry.role == "system"]
        items = [each for each in items if each.entry.role in ("user", "assistant")]
        if not items:
            raise body.refuse("input", "has no message to answer.", reason=Reason.EMPTY_MESSAGES)
        starts = _starts([each.entry for each in items])
        read = [await self._entry(each) for each in items[starts[-1] :]]
        notices = self._parts.take_notices()
        del items[starts.pop() :]
        while starts:
            try:
                read[:0] = [await self._entry(each) for each in items[starts[-1] :]]
            except RefusedError as error:
                if not fit or error.reason not in LIMITS:
                    raise
                break
            del items[starts.pop() :]
        for left_out in items:
            if left_out.holder:
                left_out.holder.accept_whole()
        self._parts.check_found()
        return InputItems(tuple(system), tuple(read), len(starts), notices)

    def _history(self, body: Fields) -> tuple[Entry, ...]:
        if not (previous := body.text("previous_response_id", longest=_LONGEST_ID)):
            return ()
        if not (kept := self._store.response(self._visit.caller, previous)):
            raise NotKeptError(body, "previous_response_id", Reason.PREVIOUS_RESPONSE_NOT_FOUND)
        return kept.history

    async def _items(self, body: Fields) -> list[_Unread]:
        if isinstance(body.values.get("input"), str):
            return [_Unread(Entry("user"), body, "input")]
        items = []
        for item in body.children("input", most=_MOST_ITEMS):
            await asyncio.sleep(0)  # thousands of items must not hold up other clients
            items.append(self._item(item))
        return items

    def _item(self, item: Fields) -> _Unread:
        item.accept("id", "status", "phase", "parsed_arguments")  # sent back as they were got
        implied = "item_reference" if "id" in item and "role" not in item else "message"
        match item.choice("type", _ITEM_TYPES, implied):
            case "item_reference":
                item_id = item.text("id", longest=_LONGEST_ID)
                if not (entry := self._store.item(self._visit.caller, item_id)):
                    raise NotKeptError(item, "id", Reason.ITEM_NOT_FOUND)
                return _Unread(entry)
            case "reasoning":
                item.accept_whole()
                return _Unread(Entry("thought"))
            case "function_call":
                call = ToolCall(_id(item, "call_id"), _id(item, "name"), item.text("arguments"))
                return _Unread(Entry("assistant", use=ToolUse((call,))))
            case "function_call_output":
                answers = ToolUse(answers=_id(item, "call_id"))
                return _Unread(Entry("user", use=answers), item, "output")
        role = item.choice("role", _ROLES)
        return _Unread(Entry("system" if role == "developer" else role), item)

    async def _entry(self, item: _Unread) -> Entry:
        await asyncio.sleep(0)
        entry, holder, key = item.entry, item.holder, item.key
        self._count(1 + len(entry.parts), entry.texts)
        if not holder:
            return entry
        holder.require(key)
        if not isinstance(holder.values[key], list):
            parts: list[Part] = [Text(holder.text(key))]
        else:
            self._count(len(holder.items(key)))
            parts = []
            for part in holder.children(key):
                await asyncio.sleep(0)
                kind = part.choice("type", _TEXT_TYPES if entry.role == "system" else _PART_TYPES)
                parts += await self._part(part, kind)
        self._count(0, [part.text for part in parts if isinstance(part, Text)])
        return replace(entry, parts=tuple(part for part in parts if part != Text("")))

    def _count(self, pieces: int, texts: Sequence[str] = ()) -> None:
        """Each item and part takes a token, so the context bounds the work of reading them."""
        context = self._visit.gateway.settings.context
        self._pieces += pieces
        self._characters += sum(map(len, texts))
        if self._pieces > context:
            raise too_long(phrase("more than {count}", count=context), context)
        check_characters(self._characters, context)

    async def _part(self, part: Fields, kind: str) -> list[Part]:
        if kind == "refusal":
            return [Text(part.text("refusal"))]
        if kind in _TEXT_TYPES:
            part.accept("annotations", "logprobs", "parsed")
            return self._parts.text(part)
        if kind == "input_audio":
            sound = part.child(kind)
            sound.accept("format")  # the file's own bytes tell
            return await self._parts.medium("sound_file", sound, "data", part.path)
        if kind == "input_file":
            return await read_file(part, self._parts)
        if "file_id" in part:
            raise cannot_honour(part, "file_id", "this server stores no files")
        is_low = part.choice("detail", DETAILS, "auto") == "low"
        picture = await self._parts.medium("picture", part, "image_url", part.path)
        return with_most_slices(picture, 0) if is_low else picture


def _starts(dialogue: Sequence[Entry]) -> list[int]:
    balances = [len(each.use.calls) - (each.use.answers is not None) for each in dialogue]
    return exchange_starts([each.role for each in dialogue], balances)


def _id(item: Fields, key: str) -> str:
    item.require(key)
    return item.text(key, longest=_LONGEST_ID)

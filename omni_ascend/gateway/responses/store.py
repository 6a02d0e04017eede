"""Responses and their items, kept in memory for their caller to go on from."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from omni_ascend.gateway.limits.media_cache import TimedCache
from omni_ascend.gateway.openai.tool_messages import ToolUse
from omni_ascend.gateway.parsing.media_reader import DecodedMedium
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.turn import Part, Text
from omni_ascend.protocol.wire import Json
from omni_ascend.support.addresses import NODE_NAME

KEPT_MINUTES = 60
WHY_NOT_KEPT = phrase(
    "A response is kept for its caller alone, until it has lain unused for {minutes} minutes, "
    "its room is needed (--max-responses-mb) or the server stops.",
    minutes=KEPT_MINUTES,
)
# What Python takes for an entry or a part, beside its content.
_OVERHEAD = 200
_NO_TOOL = ToolUse()


@dataclass(frozen=True)
class Entry:
    """An item as the model reads it. It reads no earlier thoughts, as its chat template has it."""

    role: Literal["system", "user", "assistant", "thought"]
    parts: tuple[Part, ...] = ()
    use: ToolUse = _NO_TOOL

    @property
    def texts(self) -> list[str]:
        called = (text for call in self.use.calls for text in (call.name, call.arguments))
        return [*(part.text for part in self.parts if isinstance(part, Text)), *called]

    @property
    def size(self) -> int:
        called = (Text(text) for call in self.use.calls for text in vars(call).values())
        parts = (*self.parts, *called, Text(self.use.answers or ""))
        return DecodedMedium(parts).size + _OVERHEAD * len(parts)


@dataclass(frozen=True)
class KeptResponse:
    # As JSON, which takes far less memory than its values would.
    body: bytes
    # With its own output. So it needs no earlier response, which may be deleted or give way.
    history: tuple[Entry, ...]
    item_ids: tuple[str, ...]


def hosted_id(prefix: str, node: str) -> str:
    """It names its host, so that a load balancer can send there whatever refers to it."""
    return f"{prefix}_{node}-{secrets.token_hex(12)}"


def host_of(any_id: str) -> str | None:
    found = re.fullmatch(f"[a-z]+_({NODE_NAME})-[0-9a-f]+", any_id)
    return found[1] if found else None


class ResponseStore:
    def __init__(self, max_bytes: int) -> None:
        self._cache = TimedCache[KeptResponse | Entry](max_bytes, KEPT_MINUTES * 60)

    def keep(
        self, caller: Caller, response: Json, asked: Sequence[Entry], output: Mapping[str, Entry]
    ) -> bool:
        """Returns whether there was room for it."""
        for item_id, entry in output.items():
            self._cache.put(caller, item_id, entry, entry.size)
        history = (*asked, *output.values())
        kept = KeptResponse(json.dumps(response).encode(), history, tuple(output))
        size = len(kept.body) + sum(entry.size for entry in history)
        self._cache.put(caller, response["id"], kept, size)
        return self.response(caller, response["id"]) is not None

    def response(self, caller: Caller, response_id: str) -> KeptResponse | None:
        found = self._cache.get(caller, response_id)
        return found if isinstance(found, KeptResponse) else None

    def item(self, caller: Caller, item_id: str) -> Entry | None:
        found = self._cache.get(caller, item_id)
        return found if isinstance(found, Entry) else None

    def delete(self, caller: Caller, response_id: str) -> None:
        if kept := self.response(caller, response_id):
            for key in (response_id, *kept.item_ids):
                self._cache.discard(caller, key)

"""What is kept in memory so that a conversation need not send it again: media and responses."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from omni_ascend.protocol.caller import Caller

Value = TypeVar("Value")
# Counted for each entry, so that a flood of tiny ones is bounded too.
ENTRY_OVERHEAD = 2**11


@dataclass
class _Entry(Generic[Value]):
    value: Value
    size: int
    last_used: float


class MediaCache(Generic[Value]):
    """A caller finds only its own entries. Room is always taken from whoever holds the most."""

    def __init__(self, max_bytes: int, max_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._max_seconds = max_seconds
        # Each caller's entries, the least recently used first.
        self._entries: dict[Caller, OrderedDict[Hashable, _Entry[Value]]] = {}
        self._held: Counter[Caller] = Counter()
        self.size = 0

    def get(self, caller: Caller, key: Hashable, now: float) -> Value | None:
        self._expire(caller, now)
        if not (entry := self._entries.get(caller, OrderedDict()).get(key)):
            return None
        entry.last_used = now
        self._entries[caller].move_to_end(key)
        return entry.value

    def put(self, caller: Caller, key: Hashable, value: Value, size: int, now: float) -> None:
        self.discard(caller, key)
        if (size := size + ENTRY_OVERHEAD) > self._max_bytes:
            return
        self._entries.setdefault(caller, OrderedDict())[key] = _Entry(value, size, now)
        self._held[caller] += size
        self.size += size
        while self.size > self._max_bytes:
            [(largest, _)] = self._held.most_common(1)
            self._remove(largest, next(iter(self._entries[largest])))

    def discard(self, caller: Caller, key: Hashable) -> None:
        if key in self._entries.get(caller, ()):
            self._remove(caller, key)

    def expire(self, now: float) -> float | None:
        """Drop what is too old. Returns when the next entry will be, if there is one."""
        for caller in list(self._entries):
            self._expire(caller, now)
        oldest = [next(iter(entries.values())).last_used for entries in self._entries.values()]
        return min(oldest) + self._max_seconds if oldest else None

    def _expire(self, caller: Caller, now: float) -> None:
        while entries := self._entries.get(caller):
            key, entry = next(iter(entries.items()))
            if entry.last_used + self._max_seconds > now:
                return
            self._remove(caller, key)

    def _remove(self, caller: Caller, key: Hashable) -> None:
        size = self._entries[caller].pop(key).size
        self._held[caller] -= size
        self.size -= size
        if not self._entries[caller]:
            del self._entries[caller], self._held[caller]


class TimedCache(Generic[Value]):
    """A `MediaCache` on the clock, with a timer, so that an idle server forgets too."""

    def __init__(self, max_bytes: int, max_seconds: float) -> None:
        self._cache = MediaCache[Value](max_bytes, max_seconds)
        self._expiry: asyncio.TimerHandle | None = None

    def get(self, caller: Caller, key: Hashable) -> Value | None:
        return self._cache.get(caller, key, time.monotonic())

    def put(self, caller: Caller, key: Hashable, value: Value, size: int) -> None:
        self._cache.put(caller, key, value, size, time.monotonic())
        if not self._expiry:
            self._expire()

    def discard(self, caller: Caller, key: Hashable) -> None:
        self._cache.discard(caller, key)

    def _expire(self) -> None:
        now, loop = time.monotonic(), asyncio.get_running_loop()
        due = self._cache.expire(now)
        self._expiry = loop.call_later(due - now + 1, self._expire) if due else None

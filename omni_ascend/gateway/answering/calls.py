"""The way of a full-duplex call, for every API."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import numpy as np

from omni_ascend.errors import BusyError
from omni_ascend.gateway.limits.held_calls import HeldCall
from omni_ascend.gateway.state import Visit
from omni_ascend.media.pauses import is_silent
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Emit, Event, Metrics, TextDelta
from omni_ascend.protocol.turn import Clip

_WATCH_SECONDS = 1
# Of the sound that has not been checked for speech, only the latest chunks are kept.
_MOST_UNCHECKED = 60


async def converse(
    visit: Visit,
    lease: Lease,
    call: Call,
    on_open: Callable[[Metrics], None],
    next_chunk: Callable[[], Awaitable[Chunk]],
    emit: Emit,
) -> None:
    """Hold a call until cancelled, or until it must give way to others."""
    call = replace(call, voice=call.voice or visit.gateway.voices.default)
    watch = _Watch(visit)

    def opened(metrics: Metrics) -> None:
        watch.begin()
        on_open(metrics)

    async def heard_chunk() -> Chunk:
        chunk = await next_chunk()
        watch.hear(chunk.audio)
        return chunk

    def relay(event: Event) -> None:
        if isinstance(event, TextDelta | AudioDelta):
            watch.note_sound(time.monotonic())
        emit(event)

    talking = asyncio.create_task(lease.converse(call, opened, heard_chunk, relay))
    watching = asyncio.create_task(watch.until_it_must_end())
    try:
        await asyncio.wait([talking, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        talking.cancel()
        watching.cancel()
        watch.end()
    if talking.done():
        return talking.result()
    lease.release()
    raise watching.result()


class _Watch:
    """Sound is checked for speech only while somebody waits, so an idle server pays nothing."""

    def __init__(self, visit: Visit) -> None:
        self._gateway = visit.gateway
        self._calls = visit.gateway.held_calls
        self._call = HeldCall(visit.caller, math.inf)
        self._unchecked: deque[tuple[float, Clip]] = deque(maxlen=_MOST_UNCHECKED)

    def begin(self) -> None:
        self._call.sounded_at = time.monotonic()
        self._calls.calls.append(self._call)

    def end(self) -> None:
        if self._call in self._calls.calls:
            self._calls.calls.remove(self._call)

    def hear(self, clip: Clip) -> None:
        if len(self._unchecked) == _MOST_UNCHECKED:
            self.note_sound(self._unchecked[0][0])  # it gets the benefit of the doubt
        self._unchecked.append((time.monotonic(), clip))

    def note_sound(self, at: float) -> None:
        self._call.sounded_at = max(self._call.sounded_at, at)

    async def until_it_must_end(self) -> BusyError:
        pool = self._gateway.pool
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            others_wait = pool.others_wait(self._call.caller)
            if self._call in self._calls.calls and others_wait:
                await self._find_last_speech()
                engines = len(pool.engine_capabilities)
                if error := self._calls.reason_to_end(self._call, engines, time.monotonic()):
                    return error

    async def _find_last_speech(self) -> None:
        unchecked, self._unchecked = self._unchecked, deque(maxlen=_MOST_UNCHECKED)
        for at, clip in reversed(unchecked):
            check = partial(is_silent, np.frombuffer(clip.pcm, "<f4"))
            if not await self._gateway.decode_for_call(check):
                self.note_sound(at)
                return

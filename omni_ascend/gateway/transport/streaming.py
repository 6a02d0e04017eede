"""Answer over HTTP at the client's pace while the engine works at its own."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Self

from aiohttp import web

from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.transport.failures import named
from omni_ascend.protocol.events import Done, Emit, Event
from omni_ascend.protocol.failures import error_body
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.turn import Turn, size_of
from omni_ascend.protocol.wire import Json

_EVENTS = "text/event-stream"
logger = logging.getLogger(__name__)


async def events_of(answer: Callable[[Emit], Awaitable[Done]]) -> AsyncGenerator[Event, None]:
    """The deltas and then `Done`. Closing the generator cancels the work."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    work = asyncio.ensure_future(answer(queue.put_nowait))
    work.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while event := await queue.get():
            yield event
        yield work.result()
    finally:
        if not work.cancel() and not work.cancelled():
            work.exception()


def answer_once(
    gateway: Gateway, turn: Turn, *, is_counted: bool = False
) -> AsyncGenerator[Event, None]:
    """Queue for an engine, answer `turn`, and give the engine back whether or not anyone reads.

    Use it in `contextlib.aclosing`. What cannot be delivered is refused before any wait. A turn
    that `is_counted` against a session's own limit takes no room in the waiting room.
    """
    room = gateway.budgets.waiting_room

    async def answer(emit: Emit) -> Done:
        plan_turn(turn, gateway.pool.capabilities)
        gateway.pool.quarantine.check(turn)
        with room.holding(answer, 0 if is_counted else size_of(turn.parts)):
            async with gateway.lease(turn=turn) as lease:
                room.release(answer)
                return await lease.answer(turn, emit)

    room.release(asyncio.current_task())  # the body that `turn` came from
    return events_of(answer)


class Stream:
    """A response that starts with its first bytes, so an early failure keeps its HTTP status."""

    def __init__(
        self, request: web.Request, headers: Mapping[str, str], content_type: str = _EVENTS
    ) -> None:
        self._request = request
        self.response = web.StreamResponse(
            headers={"Content-Type": content_type, "Cache-Control": "no-cache", **headers}
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _type: object, error: BaseException | None, _trace: object) -> bool:
        """A late failure must not pass for the end of the reply."""
        late = self.response.prepared and not isinstance(error, ConnectionError)
        if not (late and isinstance(error, Exception)):
            return False
        if self.response.content_type == _EVENTS:
            await self.send_event(error_body(named(error)))
        else:  # a file has no place for an error
            logger.warning("A stream was broken off: %s", named(error))
            self._abort()
        return True

    async def write(self, data: bytes) -> None:
        try:
            async with asyncio.timeout(self._request.app[GATEWAY].settings.send_timeout):
                await self.response.prepare(self._request)
                await self.response.write(data)
        except TimeoutError:
            self._abort()
            raise ConnectionResetError("the client stopped reading") from None

    async def send_event(self, data: Mapping[str, object] | str) -> None:
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        await self.write(f"data: {text}\n\n".encode())

    def _abort(self) -> None:
        if transport := self._request.transport:
            transport.abort()


async def send_events(
    request: web.Request, events: AsyncGenerator[Json, None], headers: Mapping[str, str]
) -> web.StreamResponse:
    async with Stream(request, headers) as stream, aclosing(events):
        async for event in events:
            await stream.send_event(event)
        await stream.send_event("[DONE]")
    return stream.response


async def send_bytes(
    request: web.Request,
    chunks: AsyncGenerator[bytes, None],
    content_type: str,
    headers: Mapping[str, str],
) -> web.StreamResponse:
    async with Stream(request, headers, content_type) as stream, aclosing(chunks):
        async for chunk in chunks:
            await stream.write(chunk)
    return stream.response

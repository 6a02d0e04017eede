"""Answer over HTTP at the client's pace while the engine works at its own."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping

from aiohttp import web

from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.waiting_room import size_of
from omni_ascend.protocol.events import Done, Emit, Event
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.turn import Turn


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


def answer_once(gateway: Gateway, turn: Turn) -> AsyncGenerator[Event, None]:
    """Queue for an engine, answer `turn`, and give the engine back whether or not anyone reads.

    Use it in `contextlib.aclosing`. What cannot be delivered is refused before any wait.
    """

    async def answer(emit: Emit) -> Done:
        plan_turn(turn, gateway.pool.capabilities)
        gateway.pool.quarantine.check(turn)
        gateway.waiting_room.hold(answer, size_of(turn.parts))
        try:
            async with gateway.pool.lease() as lease:
                gateway.waiting_room.release(answer)
                return await lease.answer(turn, emit)
        finally:
            gateway.waiting_room.release(answer)

    gateway.waiting_room.release(asyncio.current_task())  # the body that `turn` came from
    return events_of(answer)


class Stream:
    """A response that starts with its first bytes, so an early failure keeps its HTTP status."""

    def __init__(
        self,
        request: web.Request,
        content_type: str = "text/event-stream",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._request = request
        self.response = web.StreamResponse(
            headers={"Content-Type": content_type, "Cache-Control": "no-cache", **(headers or {})}
        )

    @property
    def started(self) -> bool:
        return self.response.prepared

    async def write(self, data: bytes) -> None:
        try:
            async with asyncio.timeout(self._request.app[GATEWAY].settings.send_timeout):
                await self.response.prepare(self._request)
                await self.response.write(data)
        except TimeoutError:
            self.abort()
            raise ConnectionResetError("the client stopped reading") from None

    async def send_event(self, data: Mapping[str, object] | str) -> None:
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        await self.write(f"data: {text}\n\n".encode())

    def abort(self) -> None:
        """Break the connection, so that what was sent cannot pass for the whole."""
        if transport := self._request.transport:
            transport.abort()

"""One client's life on `/backend`: accept, wait, talk, and end with a reason."""

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from omni_ascend.errors import OmniError
from omni_ascend.gateway.backend.dialogue import BackendDialogue
from omni_ascend.gateway.backend.requests import read_init
from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.transport.access import DEMO_PREFIX, SUBPROTOCOL
from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.transport.outbox import Outbox
from omni_ascend.gateway.transport.request_body import session_too_long
from omni_ascend.gateway.transport.websocket import Inbox
from omni_ascend.protocol.failures import explanation, kind_of
from omni_ascend.protocol.wire import Json

_CLOSE_SECONDS = 5


async def backend(request: web.Request) -> web.WebSocketResponse:
    gateway = request.app[GATEWAY]
    gateway.admit()
    # The inbox enforces the size limit. Compression would let a small frame expand past it.
    socket = web.WebSocketResponse(
        protocols=(SUBPROTOCOL,), max_msg_size=0, compress=False, timeout=_CLOSE_SECONDS
    )
    await socket.prepare(request)
    if request.transport:
        await _Session(gateway, socket, request.transport).run(
            for_demo=request.path.startswith(DEMO_PREFIX)
        )
    return socket


class _Session:
    def __init__(
        self, gateway: Gateway, socket: web.WebSocketResponse, transport: asyncio.Transport
    ) -> None:
        self._gateway = gateway
        self._socket = socket
        self._transport = transport
        self._id = gateway.new_session_id()
        self._ending: asyncio.Future[OmniError | None] = asyncio.get_running_loop().create_future()
        self._inbox = Inbox(gateway, transport, self._end)
        self._outbox = Outbox(socket, self._id, gateway.settings.send_timeout)

    async def run(self, *, for_demo: bool) -> None:
        self._gateway.sessions[self._id] = self._end
        jobs = (self._talk(for_demo), self._inbox.fill(self._socket), self._outbox.deliver())
        talking, filling, delivering = tasks = [asyncio.create_task(job) for job in jobs]
        for task in tasks:
            task.add_done_callback(self._task_ended)
        try:
            error = await self._ending
            talking.cancel()
            self._outbox.put(_closed(error))
            self._outbox.finish()
            await asyncio.wait([delivering])
            await self._close(error, filling)
        finally:
            self._end(None)
            for task in tasks:
                task.cancel()

    async def _talk(self, for_demo: bool) -> None:
        gateway = self._gateway
        init = await read_init(gateway, await self._inbox.next(), for_demo=for_demo)
        voice = init.call.voice
        self._inbox.keep(len(init.call.system) + (len(voice.pcm) if voice else 0))
        on_position = self._tell_position if init.wants_positions else None
        async with gateway.pool.lease(init.mode, on_position) as lease:
            self._inbox.stop_waiting()
            try:
                async with asyncio.timeout(gateway.settings.max_session):
                    await BackendDialogue(gateway, self._id, init, self._inbox, self._outbox).run(
                        lease
                    )
            except TimeoutError:
                raise session_too_long(gateway.settings) from None

    def _tell_position(self, position: int) -> None:
        state = self._gateway.pool.reason_to_wait
        self._outbox.put({"type": "session.queued", "position": position, "state": state})

    def _end(self, error: OmniError | None) -> None:
        self._gateway.sessions.pop(self._id, None)
        self._inbox.stop_waiting()
        if not self._ending.done():
            self._ending.set_result(error)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        expected = self._ending.done() or isinstance(error, ConnectionError)
        self._end(None if error is None or expected else named(error))

    async def _close(self, error: OmniError | None, filling: asyncio.Task[None]) -> None:
        """Wait for the client's own close: a reset could destroy the reason before it is read."""
        reason = error.reason if error else "client_closed"
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                if not self._socket.closed:
                    farewell = WSCloseCode.OK.to_bytes(2) + reason.encode()[:120]
                    await self._socket.send_frame(farewell, WSMsgType.CLOSE)
                    if self._transport.can_write_eof():
                        self._transport.write_eof()
                await asyncio.wait([filling])
                return
        self._transport.abort()


def _closed(error: OmniError | None) -> Json:
    if not error:
        return {"type": "session.closed", "reason": "client_closed"}
    diagnostic = {**explanation(error), "kind": kind_of(error)}
    return {"type": "session.closed", "reason": error.reason, "diagnostic": diagnostic}

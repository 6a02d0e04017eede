"""One client's session on a WebSocket: bounded input and output, and an end that has a reason."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import GATEWAY, visit_of
from omni_ascend.gateway.transport.access import SUBPROTOCOL
from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.transport.request_body import (
    idle_limit,
    parse_message,
    time_limit,
    too_large,
)
from omni_ascend.gateway.transport.revocation import REVOCATION
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

_CLOSE_SECONDS = 5
# At shutdown, where an idle client that does not read would keep everyone waiting.
_LAST_CLOSE_SECONDS = 1
# Counted for each queued message, so that a flood of empty ones is bounded too.
_MESSAGE_OVERHEAD = 2**10
_OUTBOX_ROOM = 4 * 2**20
_LONGEST_PING = 131


class Connection(web.RequestHandler):
    """Tells how much arrives: aiohttp shows nothing of a message until it is complete."""

    on_data: Callable[[int], None] | None = None

    def data_received(self, data: bytes) -> None:
        if self.on_data:
            self.on_data(len(data))
        super().data_received(data)


class _Socket(web.WebSocketResponse):
    async def close(self, *, code: int = WSCloseCode.OK, **options: Any) -> bool:
        """aiohttp would hang up on an oversized message before we can say why."""
        return code != WSCloseCode.MESSAGE_TOO_BIG and await super().close(code=code, **options)


def _binary_frame() -> RefusedError:
    return RefusedError("Binary frames are not used.", "Send JSON as text.")


class Inbox:
    """What the client has sent and we have not yet used, counted from the first byte."""

    def __init__(self, request: web.Request, refuse: Callable[[OmniError], None]) -> None:
        assert isinstance(request.protocol, Connection)
        self._request = request
        self._gateway = request.app[GATEWAY]
        self._connection = request.protocol
        self._refuse = refuse
        self._messages: asyncio.Queue[str | bytes] = asyncio.Queue()
        self._caller = visit_of(request).caller
        self._arriving = self._queued = self._in_use = self._kept = 0
        self._waiting = True
        # Otherwise `next` refuses such a frame in its turn.
        self.binary_is_fatal = True
        self.last_arrival = time.monotonic()
        # Pings do not count for this one.
        self.last_input = self.last_arrival
        # The session has nothing to do until the next message.
        self.is_awaited = False
        self._connection.on_data = self._count

    async def fill(self, socket: web.WebSocketResponse) -> None:
        """Until the client leaves. aiohttp answers pings only while this runs."""
        async for frame in socket:
            if frame.type is WSMsgType.BINARY and self.binary_is_fatal:
                self._refuse(_binary_frame())
            elif frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                self._arriving = 0
                self._queued += len(frame.data) + _MESSAGE_OVERHEAD
                self._messages.put_nowait(frame.data)
                self._count()
            elif socket.close_code == WSCloseCode.MESSAGE_TOO_BIG:
                self._refuse(too_large(self._gateway.settings))
                await asyncio.Future()  # aiohttp drops the rest, and cancels us at the hang-up

    async def next(self) -> Fields:
        async with idle_limit(self._gateway.settings):
            message = await self.next_whenever()
        self.check_key()
        return message

    async def next_whenever(self) -> Fields:
        """For a session that has its own measure of idleness."""
        self._in_use = 0
        self.is_awaited = True
        try:
            text = await self._messages.get()
        finally:
            self.is_awaited = False
        self.last_input = time.monotonic()
        self._queued -= len(text) + _MESSAGE_OVERHEAD
        self._in_use = len(text)
        if isinstance(text, bytes):
            raise _binary_frame()
        return await parse_message(text, self._gateway.settings)

    def check_key(self) -> None:
        self._request.app[REVOCATION].check(self._caller)

    def keep(self, size: int) -> None:
        """Count what was taken from a message and is held until the client has an engine."""
        self._in_use, self._kept = 0, size
        self._count()

    def stop_waiting(self) -> None:
        self._waiting = False
        self._gateway.budgets.waiting_room.release(self)

    def _count(self, arrived: int = 0) -> None:
        self._arriving += arrived
        if arrived:
            self.last_arrival = time.monotonic()
        if arrived > _LONGEST_PING:
            self.last_input = self.last_arrival
        megabytes = self._gateway.settings.max_message_mb
        try:
            if self._arriving + self._queued > 2 * megabytes * 2**20:
                raise RefusedError(
                    phrase(
                        "More than twice {megabytes} MiB of input (--max-message-mb) is "
                        "waiting to be answered.",
                        megabytes=megabytes,
                    ),
                    "Wait for a reply before sending more.",
                    reason=Reason.INPUT_BACKLOG,
                )
            if self._waiting:
                size = self._arriving + self._queued + self._in_use + self._kept
                self._gateway.budgets.waiting_room.hold(self, size, self._caller)
        except OmniError as error:
            self._connection.close()  # the rest is read and dropped, so the refusal gets through
            self._refuse(error)


class Outbox:
    """Putting never waits, so a slow reader never holds an engine."""

    def __init__(self, send_timeout: float, stamp: Callable[[], Json]) -> None:
        self._timeout = send_timeout
        self._stamp = stamp
        self._messages: asyncio.Queue[tuple[float, str] | None] = asyncio.Queue()
        self._unsent = 0
        self._sent = asyncio.Event()
        self._last_sent = 0.0

    def put(self, message: Json) -> None:
        text = json.dumps(message | self._stamp())
        self._unsent += len(text) + _MESSAGE_OVERHEAD
        self._messages.put_nowait((time.monotonic() + self._timeout, text))

    async def has_room(self) -> None:
        """Wait for it before taking input whose answers could otherwise pile up unread."""
        while self._unsent > _OUTBOX_ROOM:
            self._sent.clear()
            await self._sent.wait()

    def busy_until(self) -> float:
        return time.monotonic() if self._unsent else self._last_sent

    def finish(self) -> None:
        self._messages.put_nowait(None)

    async def deliver(self, socket: web.WebSocketResponse) -> None:
        """Send until `finish`. Each message's time runs from when it was put, against trickling."""
        too_slow = RefusedError(
            phrase(
                "The client left output unread for {timeout:g} s (--send-timeout).",
                timeout=self._timeout,
            ),
            reason=Reason.SLOW_READER,
        )
        while entry := await self._messages.get():
            deadline, text = entry
            async with time_limit(deadline - time.monotonic(), too_slow):
                await socket.send_str(text)
            self._unsent -= len(text) + _MESSAGE_OVERHEAD
            self._last_sent = time.monotonic()
            self._sent.set()


class SocketSession(ABC):
    """An API on a WebSocket is a subclass, and its route is that class's `serve`."""

    subprotocols: tuple[str, ...] = (SUBPROTOCOL,)

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.visit = visit_of(request)
        self.gateway = self.visit.gateway
        self.id = self.gateway.new_session_id()
        self.inbox = Inbox(request, self.end)
        self.outbox = Outbox(self.gateway.settings.send_timeout, self.stamp)
        self._ending: asyncio.Future[OmniError | None] = asyncio.Future()

    @abstractmethod
    async def talk(self) -> None:
        """Answer the inbox. Call its `stop_waiting` once the client has an engine."""

    @abstractmethod
    def stamp(self) -> Json:
        """The fields that every outgoing message gets."""

    @abstractmethod
    def last_message(self, error: OmniError | None) -> Json | None:
        """What the client is told at the end. There is no error if it ended the session itself."""

    def busy_until(self) -> float:
        if not self.inbox.is_awaited:
            return time.monotonic()
        return max(self.inbox.last_input, self.outbox.busy_until())

    @classmethod
    async def serve(cls, request: web.Request) -> web.WebSocketResponse:
        gateway = request.app[GATEWAY]
        gateway.admit()
        socket = _Socket(
            protocols=cls.subprotocols,
            max_msg_size=gateway.settings.max_message_mb * 2**20 + 1,  # the least that is refused
            compress=False,  # or a small frame could expand past what the inbox has counted
            timeout=_CLOSE_SECONDS,
        )
        await socket.prepare(request)
        await cls(request)._run(socket)
        return socket

    async def _run(self, socket: web.WebSocketResponse) -> None:
        self.gateway.sessions[self.id] = self
        self.request.app[REVOCATION].let_go()
        jobs = (self.talk(), self.inbox.fill(socket), self.outbox.deliver(socket))
        talking, filling, delivering = tasks = [asyncio.create_task(job) for job in jobs]
        for task in tasks:
            task.add_done_callback(self._task_ended)
        try:
            if error := await self._ending:
                error = named(error)
            talking.cancel()
            if message := self.last_message(error):
                self.outbox.put(message)
            self.outbox.finish()
            await asyncio.wait([delivering])
            await self._close(socket, error.reason if error else "client_closed", filling)
        finally:
            self.end(None)
            for task in tasks:
                task.cancel()

    def end(self, error: OmniError | None) -> None:
        self.gateway.sessions.pop(self.id, None)
        self.inbox.stop_waiting()
        if not self._ending.done():
            self._ending.set_result(error)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        expected = self._ending.done() or isinstance(error, ConnectionError)
        self.end(None if error is None or expected else named(error))

    async def _close(
        self, socket: web.WebSocketResponse, reason: str, filling: asyncio.Task[None]
    ) -> None:
        """Wait for the client's own close: a reset could destroy the reason before it is read."""
        if not (transport := self.request.transport):
            return
        patience = _LAST_CLOSE_SECONDS if self.gateway.closed_to_newcomers else _CLOSE_SECONDS
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(patience):
                if not socket.closed:
                    payload = WSCloseCode.OK.to_bytes(2) + reason.encode()[:120]
                    await socket.send_frame(payload, WSMsgType.CLOSE)
                    if transport.can_write_eof():
                        transport.write_eof()
                await asyncio.wait([filling])
                return
        transport.abort()

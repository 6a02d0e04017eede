"""What a client has sent and we have not yet used, counted from the first byte."""

import asyncio
from collections.abc import Callable

from aiohttp import WSMsgType, web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.fields import Fields
from omni_ascend.gateway.transport.request_body import idle, parse_json, too_large
from omni_ascend.reasons import Reason

_FRAMING_BYTES = 2**10


class Inbox(asyncio.Protocol):
    """Sits between the transport and aiohttp, which would buffer a message unseen and then drop
    an oversized one without letting us say why."""

    def __init__(
        self, gateway: Gateway, transport: asyncio.Transport, refuse: Callable[[OmniError], None]
    ) -> None:
        inner = transport.get_protocol()
        assert isinstance(inner, asyncio.Protocol)
        self._inner = inner
        self._gateway = gateway
        self._refuse = refuse
        self._messages: asyncio.Queue[str] = asyncio.Queue()
        self._arriving = self._queued = self._kept = 0
        self._waiting = True
        self._overflowed = False
        transport.set_protocol(self)

    async def fill(self, socket: web.WebSocketResponse) -> None:
        """Until the client leaves. aiohttp answers pings only while this runs."""
        async for frame in socket:
            if frame.type is WSMsgType.BINARY:
                self._refuse(RefusedError("Binary frames are not used.", "Send JSON as text."))
            elif frame.type is WSMsgType.TEXT:
                self._arriving = 0
                self._queued += len(frame.data) + _FRAMING_BYTES
                self._messages.put_nowait(frame.data)
                self._account()

    async def next(self) -> Fields:
        settings = self._gateway.settings
        try:
            async with asyncio.timeout(settings.idle_timeout):
                text = await self._messages.get()
        except TimeoutError:
            raise idle(settings) from None
        self._queued -= len(text) + _FRAMING_BYTES
        return parse_json(text, settings)

    def keep(self, size: int) -> None:
        """Count what was taken from a message and is held until the client has an engine."""
        self._kept = size
        self._account()

    def stop_waiting(self) -> None:
        self._waiting = False
        self._gateway.waiting_room.release(self)

    def data_received(self, data: bytes) -> None:
        self._arriving += len(data)
        self._account()
        # After an overflow the rest is read and dropped, so the client gets to see the refusal.
        if not self._overflowed:
            self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def _account(self) -> None:
        if self._overflowed:
            return
        settings = self._gateway.settings
        limit = settings.max_message_mb * 2**20
        try:
            if self._arriving > limit + _FRAMING_BYTES:
                raise too_large(settings)
            if self._arriving + self._queued > 2 * limit:
                raise RefusedError(
                    f"More than twice {settings.max_message_mb} MiB of input (--max-message-mb) "
                    "is waiting to be answered.",
                    "Wait for a reply before sending more.",
                    reason=Reason.INPUT_BACKLOG,
                )
            if self._waiting:
                self._gateway.waiting_room.hold(self, self._arriving + self._queued + self._kept)
        except OmniError as error:
            self._overflowed = True
            self._refuse(error)

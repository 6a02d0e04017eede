"""What is on its way to a client. Putting never waits, so a slow reader never holds an engine."""

import asyncio
import json
import time

from aiohttp import web

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason


class Outbox:
    def __init__(self, socket: web.WebSocketResponse, session_id: str, patience: float) -> None:
        self._socket = socket
        self._session_id = session_id
        self._patience = patience
        self._messages: asyncio.Queue[tuple[float, str] | None] = asyncio.Queue()

    def put(self, message: Json) -> None:
        stamped = {**message, "session_id": self._session_id, "server_send_ts": time.time()}
        self._messages.put_nowait((time.monotonic(), json.dumps(stamped)))

    def finish(self) -> None:
        self._messages.put_nowait(None)

    async def deliver(self) -> None:
        """Send until `finish`. Each message's time runs from when it was put, against trickling."""
        while entry := await self._messages.get():
            put_at, text = entry
            try:
                async with asyncio.timeout(put_at + self._patience - time.monotonic()):
                    await self._socket.send_str(text)
            except TimeoutError:
                raise RefusedError(
                    f"The client left output unread for {self._patience:g} s (--send-timeout).",
                    reason=Reason.SLOW_READER,
                ) from None

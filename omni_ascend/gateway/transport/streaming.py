"""Answer over HTTP at the client's pace while the engine works at its own."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Self

from aiohttp import web

from omni_ascend.errors import OmniError
from omni_ascend.gateway.state import GATEWAY
from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.transport.revocation import cut_short_by
from omni_ascend.protocol.failures import error_body
from omni_ascend.protocol.wire import Json

_EVENTS = "text/event-stream"
logger = logging.getLogger(__name__)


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
        if isinstance(error, asyncio.CancelledError):
            error = cut_short_by(self._request) or error
        late = self.response.prepared and not isinstance(error, ConnectionError)
        if not (late and isinstance(error, Exception)):
            return False
        if self.response.content_type == _EVENTS:
            await self.send_failure(named(error))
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

    async def send_failure(self, error: OmniError) -> None:
        await self.send_event(error_body(error))

    async def send_event(self, data: Mapping[str, object] | str, name: str = "") -> None:
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        head = f"event: {name}\n" if name else ""
        # Half a surrogate pair, as in the name of an ignored field, goes as its JSON escape.
        await self.write(f"{head}data: {text}\n\n".encode(errors="backslashreplace"))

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

"""Send a reply as it is made, so that a failure half-way cannot pass for its end."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from aiohttp import web

from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.transport.streaming import Stream
from omni_ascend.protocol.failures import error_body
from omni_ascend.protocol.wire import Json

logger = logging.getLogger(__name__)


async def send_events(
    request: web.Request, events: AsyncGenerator[Json, None], headers: Mapping[str, str]
) -> web.StreamResponse:
    """A late failure is an error event in the place of `[DONE]`, which OpenAI's clients raise."""
    stream = Stream(request, headers=headers)
    try:
        async with aclosing(events):
            async for event in events:
                await stream.send_event(event)
    except Exception as error:
        if not stream.started or isinstance(error, ConnectionError):
            raise
        await stream.send_event(error_body(named(error)))
    else:
        await stream.send_event("[DONE]")
    return stream.response


async def send_bytes(
    request: web.Request,
    chunks: AsyncGenerator[bytes, None],
    content_type: str,
    headers: Mapping[str, str],
) -> web.StreamResponse:
    """A file has no place for an error, so a late failure breaks the connection."""
    stream = Stream(request, content_type, headers)
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                await stream.write(chunk)
    except Exception as error:
        if not stream.started or isinstance(error, ConnectionError):
            raise
        logger.warning("A stream was broken off: %s", named(error))
        stream.abort()
    return stream.response

"""Read a client's JSON within the limits on size, depth and memory."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import CALLER, GATEWAY
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import MOST_VALUES, count_values, whole_number
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

_LONGEST_PARSED_ON_LOOP = 2**20
# The parser takes each one slowly, and cannot be interrupted. 32 MiB of `\uXXXX` has fewer.
_MOST_BACKSLASHES = 6_000_000


def too_large(settings: Settings) -> RefusedError:
    return RefusedError(
        phrase(
            "The message is larger than {max_message_mb} MiB (--max-message-mb).",
            max_message_mb=settings.max_message_mb,
        ),
        "Send less at a time.",
        reason=Reason.MESSAGE_TOO_LARGE,
    )


@asynccontextmanager
async def time_limit(seconds: float, error: OmniError) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise error from None


def idle_limit(settings: Settings) -> AbstractAsyncContextManager[None]:
    return time_limit(settings.idle_timeout, client_idle(settings))


def session_limit(settings: Settings) -> AbstractAsyncContextManager[None]:
    return time_limit(settings.max_session, session_too_long(settings))


def client_idle(settings: Settings) -> RefusedError:
    cause = phrase(
        "The client sent nothing for {idle_timeout:g} s (--idle-timeout).",
        idle_timeout=settings.idle_timeout,
    )
    return RefusedError(cause, reason=Reason.IDLE_TIMEOUT)


def session_too_long(settings: Settings) -> RefusedError:
    return RefusedError(
        phrase(
            "The session has lasted {max_session:g} s (--max-session).",
            max_session=settings.max_session,
        ),
        "Open a new one.",
        reason=Reason.SESSION_TOO_LONG,
    )


async def parse_message(text: str, settings: Settings) -> Fields:
    """A thread lets other clients in between the passes over a large message."""
    if len(text) > _LONGEST_PARSED_ON_LOOP:
        return await asyncio.to_thread(parse_json, text, settings)
    return parse_json(text, settings)


def parse_json(text: str, settings: Settings) -> Fields:
    too_deep = RefusedError(
        phrase(
            "The JSON is nested deeper than {max_json_depth} levels (--max-json-depth).",
            max_json_depth=settings.max_json_depth,
        ),
        reason=Reason.JSON_TOO_DEEP,
    )
    if text.count("\\") > _MOST_BACKSLASHES:
        raise RefusedError(
            phrase(
                "The JSON has more than {most_backslashes} backslashes.",
                most_backslashes=_MOST_BACKSLASHES,
            ),
            "Send less at a time.",
            reason=Reason.JSON_TOO_COMPLEX,
        )
    # Parsed, each value takes dozens of times its size on the wire.
    if count_values(text) > MOST_VALUES:
        raise RefusedError(
            phrase(
                "The JSON has more than {most_values} values, or is nested too deep.",
                most_values=MOST_VALUES,
            ),
            "Send media as base64, not as lists of numbers.",
            reason=Reason.JSON_TOO_COMPLEX,
        )
    try:
        value = json.loads(text, parse_int=whole_number)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise RefusedError(
            phrase("That is not valid JSON: {error}.", error=error), reason=Reason.INVALID_JSON
        ) from None
    level = [value]
    for _ in range(settings.max_json_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return Fields(value)
        level = [v for item in containers for v in (item.values() if type(item) is dict else item)]
    raise too_deep


async def read_json(request: web.Request) -> Fields:
    """The body counts against the waiting room until its request ends or becomes a turn."""
    gateway = request.app[GATEWAY]
    settings, body = gateway.settings, bytearray()
    limit = settings.max_message_mb * 2**20
    if (request.content_length or 0) > limit:
        raise too_large(settings)
    handler = asyncio.current_task()
    assert handler
    handler.add_done_callback(gateway.budgets.waiting_room.release)
    while not request.content.at_eof():
        async with idle_limit(settings):
            body += await request.content.readany()
        if len(body) > limit:
            raise too_large(settings)
        gateway.budgets.waiting_room.hold(handler, len(body), request[CALLER])
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RefusedError("The body is not UTF-8.", reason=Reason.INVALID_JSON) from None
    return await parse_message(text or "{}", settings)

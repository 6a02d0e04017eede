"""Give every request an id, and at its end a line in `logs/requests.jsonl`."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from omni_ascend.engine.log import RotatingLog
from omni_ascend.gateway.observing.request_record import REQUEST, RequestRecord, milliseconds
from omni_ascend.gateway.transport.access import HEALTH_PATHS, MARKDOWN_PATH, STATIC_PREFIX
from omni_ascend.gateway.transport.failures import CLIENT_GONE
from omni_ascend.reasons import Reason

_HEADER = "X-Request-Id"
_ACCEPTED_ID = re.compile(r"[!-~]{1,128}")
_FORMAT = 1
_WEBSOCKET = 101
# By every open page and by Prometheus, day and night.
_POLLED_PATHS = ("/status", "/metrics")


class RequestLog:
    def __init__(self, home: Path, on_end: Callable[[RequestRecord], None]) -> None:
        self._file = RotatingLog(home / "logs" / "requests.jsonl")
        self._on_end = on_end

    def attach(self, app: web.Application) -> None:
        app.middlewares.insert(0, self._follow)
        app.on_response_prepare.append(_label)
        app.on_cleanup.append(self._close)

    @web.middleware
    async def _follow(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        began, record = time.monotonic(), _begin(request)
        REQUEST.set(record)
        try:
            response = await handler(request)
            if not response.prepared:
                record.status = response.status
            if response.status == CLIENT_GONE:
                record.outcome = "left"
            return response
        except asyncio.CancelledError:
            if record.status != _WEBSOCKET:  # where hanging up is the usual end
                record.outcome = "left"
            raise
        finally:
            record.duration_ms = milliseconds(time.monotonic() - began)
            self._end(record, request)

    def _end(self, record: RequestRecord, request: web.Request) -> None:
        if not record.reason and record.outcome == "ok" and (record.status or 0) >= 400:
            record.reason = Reason.UNAVAILABLE if record.status == 503 else Reason.FAILED
        if record.reason:
            record.outcome = "error"
        # A balancer and a page ask several times a second, which would soon push all else out.
        is_routine = record.route.startswith((*HEALTH_PATHS, MARKDOWN_PATH, STATIC_PREFIX))
        if is_routine and _HEADER not in request.headers:
            return
        self._on_end(record)
        if record.route in _POLLED_PATHS and not record.reason:
            return
        line = json.dumps({"version": _FORMAT, **vars(record)}, ensure_ascii=False)
        self._file.write(f"{line}\n".encode())

    async def _close(self, _: web.Application) -> None:
        self._file.close()


def _begin(request: web.Request) -> RequestRecord:
    offered, resource = request.headers.get(_HEADER, ""), request.match_info.route.resource
    return RequestRecord(
        id=offered if _ACCEPTED_ID.fullmatch(offered) else f"req_{secrets.token_hex(12)}",
        time=datetime.now(UTC).isoformat(timespec="milliseconds"),
        method=request.method,
        # The pattern and never the path, which is the client's own text.
        route=resource.canonical if resource else "unknown",
    )


async def _label(_: web.Request, response: web.StreamResponse) -> None:
    if record := REQUEST.get(None):
        response.headers[_HEADER] = record.id
        if record.waking_ms:
            response.headers["X-Omni-Ascend-Waking-Ms"] = f"{record.waking_ms:.0f}"
        record.status = response.status

"""Every HTTP failure in one shape."""

import logging
import math
import time
from datetime import datetime

from aiohttp import web
from aiohttp.typedefs import Handler

from omni_ascend.errors import DailyLimitError, OmniError, RefusedError
from omni_ascend.gateway.observing.request_record import REQUEST, RequestRecord
from omni_ascend.phrases import phrase
from omni_ascend.protocol.failures import error_body
from omni_ascend.reasons import Reason

CLIENT_GONE = 499
_RETRY_AFTER_SECONDS = 2
_HTTP_REASONS = {404: Reason.NOT_FOUND, 405: Reason.METHOD_NOT_ALLOWED}
logger = logging.getLogger(__name__)


def named(error: BaseException) -> OmniError:
    """The failure as its client is told it, and as the request's line in the log will have it."""
    record = REQUEST.get(RequestRecord())
    failure = error if isinstance(error, OmniError) else _unexpected(error, record.id)
    failure.request_id, record.reason = record.id, failure.reason
    return failure


def _unexpected(error: BaseException, request_id: str) -> OmniError:
    logger.error("Unexpected failure in request %s", request_id, exc_info=error)
    return OmniError(
        "The gateway met an unexpected failure.",
        "See `omni-ascend logs`.",
        reason=Reason.INTERNAL_ERROR,
    )


def _hint(request: web.Request) -> str:
    """Apps differ on whether they add /v1 to the address that they are given."""
    paths = [resource.canonical for resource in request.app.router.resources()]
    # Those of the legacy API would only distract.
    routes = sorted({path for path in paths if path.startswith("/v1/") and "/stream/" not in path})
    meant = "/v1" + request.path.removeprefix("/v1").removeprefix("/v1")
    if meant != request.path and meant in routes:
        return phrase(
            "The route is {route}: the client's base URL must lead to /v1, once.", route=meant
        )
    if f"{request.path}/".startswith("/v1/") and request.path not in paths:
        return phrase("The routes are {routes}.", routes=", ".join(routes))
    return ""


def _seconds_to_wait(failure: OmniError) -> int:
    if isinstance(failure, DailyLimitError):
        return max(
            1, math.ceil(datetime.fromisoformat(failure.resets_at).timestamp() - time.time())
        )
    return _RETRY_AFTER_SECONDS


@web.middleware
async def answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        reason = _HTTP_REASONS.get(error.status) or error.reason.lower().replace(" ", "_")
        cause = f"{error.reason}: {request.method} {request.path}."
        failure = named(RefusedError(cause, _hint(request), reason=reason))
    except ConnectionError:
        return web.Response(status=CLIENT_GONE)
    except Exception as error:
        failure = named(error)
    status = failure.known_reason.status
    response = web.json_response(error_body(failure), status=status)
    if status in (429, 503):
        response.headers["Retry-After"] = str(_seconds_to_wait(failure))
    if (status == 429 or status >= 500) and not failure.known_reason.retry_helps:
        # OpenAI's SDKs would send it twice more, and each try can cost everyone a reload.
        response.headers["x-should-retry"] = "false"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

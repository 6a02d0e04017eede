"""Who may call: the key, and the checks that keep foreign web pages out."""

import base64
import ipaddress
import secrets
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.caller import CALLER
from omni_ascend.gateway.state import GATEWAY
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

# The official Demo's worker can be told nothing but a URL, so its routes have one of their own.
DEMO_PREFIX = "/demo"
HEALTH_PATHS = ("/health", "/v1/health", f"{DEMO_PREFIX}/health")
STATIC_PREFIX = "/static/"
# Browsers cannot set headers on a WebSocket, so they offer this and `key.<base64url>`.
SUBPROTOCOL = "omni-ascend"


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    settings = request.app[GATEWAY].settings
    CALLER.set(request.remote or "")
    if request.path in HEALTH_PATHS:
        return await handler(request)
    _check_host(request, settings)
    _check_origin(request, settings)
    if request.method == "OPTIONS" and "Origin" in request.headers:
        wanted = request.headers.get("Access-Control-Request-Headers", "")
        return web.Response(status=204, headers={"Access-Control-Allow-Headers": wanted})
    public = request.path == "/" or request.path.startswith(STATIC_PREFIX)
    if settings.api_key and not public:
        _check_key(request, settings.api_key)
    return await handler(request)


def origin_is_listed(origin: str, settings: Settings) -> bool:
    return origin.lower() in (listed.lower().rstrip("/") for listed in settings.allow_origin)


def _check_host(request: web.Request, settings: Settings) -> None:
    """A page can point its own name at us. It cannot do that with an address, nor know the key."""
    name = _split(f"//{request.headers.get('Host', 'localhost')}")[0]
    ours = ("localhost", socket.gethostname(), settings.host, *settings.allow_host)
    if settings.api_key or name in map(str.lower, ours) or "*" in ours:
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        raise RefusedError(
            f"This server does not answer to the host name {name!r}.",
            "Start it with --allow-host or --api-key.",
            reason=Reason.FORBIDDEN_HOST,
        ) from None


def _check_origin(request: web.Request, settings: Settings) -> None:
    origin = request.headers.get("Origin")
    if origin is None or origin_is_listed(origin, settings):
        return
    name, port = _split(origin)
    if not name or (name, port) != _split(f"//{request.headers.get('Host', '')}"):
        raise RefusedError(
            f"Pages from the origin {origin!r} may not use this server.",
            "Start it with --allow-origin.",
            reason=Reason.FORBIDDEN_ORIGIN,
        )


def _split(url: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", None if parts.port in (80, 443) else parts.port
    except ValueError:
        return "", None


def _check_key(request: web.Request, key: str) -> None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    offered = [token.strip().encode(errors="surrogateescape")] if scheme.lower() == "bearer" else []
    for protocol in request.headers.get("Sec-WebSocket-Protocol", "").split(","):
        if protocol.strip().startswith("key."):
            with suppress(ValueError):
                offered.append(base64.urlsafe_b64decode(protocol.strip()[4:] + "=="))
    if not any(secrets.compare_digest(candidate, key.encode()) for candidate in offered):
        raise RefusedError(
            "The API key is missing or wrong.",
            "Send it as `Authorization: Bearer KEY`, or pass --api-key.",
            reason=Reason.INVALID_API_KEY,
        )

"""Who is calling, and whether they may."""

import base64
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.observing.request_record import REQUEST
from omni_ascend.gateway.state import CALLER, IS_BACKGROUND
from omni_ascend.gateway.transport.keyring import Keyring, Permit
from omni_ascend.gateway.transport.origins import check_host, check_origin
from omni_ascend.gateway.transport.revocation import REVOCATION
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.wire import BACKGROUND, PRIORITY_HEADER
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support.addresses import is_loopback
from omni_ascend.support.proxies import TrustedProxies

# The official Demo's worker can be told nothing but a URL, so its routes have one of their own.
DEMO_PREFIX = "/demo"
HEALTH_PATHS = ("/health", "/v1/health", f"{DEMO_PREFIX}/health")
STATIC_PREFIX = "/static/"
MARKDOWN_PATH = "/page/markdown"
# Browsers cannot set headers on a WebSocket, so they offer this and `key.<base64url>`.
SUBPROTOCOL = "omni-ascend"
_OPENAI_KEY_PROTOCOL = "openai-insecure-api-key."
_READ_ONLY_PATHS = ("/metrics", "/status")


class Guard:
    def __init__(self, settings: Settings, keys: Keyring) -> None:
        self._settings = settings
        self._keys = keys
        self._proxies = TrustedProxies(settings.trusted_proxy)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        forwarded = request.headers.getall("X-Forwarded-For", ())
        address = self._proxies.client(request.remote or "", forwarded)
        _identify(request, address, Permit())
        if request.path in HEALTH_PATHS:
            return await handler(request)
        revocation = request.app[REVOCATION]
        revocation.catch_up()
        if not self._keys.required:
            check_host(request.headers.get("Host", "localhost"), self._settings)
        if (origin := request.headers.get("Origin")) is not None:
            check_origin(origin, self._hosts(request), self._settings)
            if request.method == "OPTIONS":
                wanted = request.headers.get("Access-Control-Request-Headers", "")
                allowed = {
                    "Access-Control-Allow-Headers": wanted,
                    "Access-Control-Allow-Methods": "GET, POST, DELETE",
                }
                return web.Response(status=204, headers=allowed)
        public = request.path == "/" or request.path.startswith(STATIC_PREFIX)
        if self._keys.required and not public:
            permit = self._permit(request, address)
            _identify(request, address, permit)
            _check_scope(request, permit)
        request[IS_BACKGROUND] = _is_background(request)
        with revocation.following(request):
            return await handler(request)

    def _hosts(self, request: web.Request) -> list[str]:
        hosts = [request.headers.get("Host", "")]
        if self._proxies.includes(request.remote or ""):
            # Of several proxies, the first is the one that the browser spoke to.
            hosts.append(request.headers.get("X-Forwarded-Host", "").partition(",")[0].strip())
        return hosts

    def _permit(self, request: web.Request, address: str) -> Permit:
        if permit := self._keys.permit(_offered_keys(request), local=is_loopback(address)):
            return permit
        raise RefusedError(
            "The API key is missing or wrong.",
            "Send it as `Authorization: Bearer KEY`, or pass --api-key.",
            reason=Reason.INVALID_API_KEY,
        )


def _identify(request: web.Request, address: str, permit: Permit) -> None:
    request[CALLER] = caller = Caller(permit.name or address, permit.digest, address)
    record = REQUEST.get()
    record.caller, record.address, record.key = caller.name, address, permit.name


def _is_background(request: web.Request) -> bool:
    priority = request.headers.get(PRIORITY_HEADER, "").strip().lower()
    if priority not in ("", "normal", BACKGROUND):
        raise RefusedError(
            phrase(
                "The header {header} is {value!a}.", header=PRIORITY_HEADER, value=priority[:40]
            ),
            "Use background or normal.",
            reason=Reason.UNSUPPORTED_VALUE,
        )
    return priority == BACKGROUND


def _check_scope(request: web.Request, permit: Permit) -> None:
    if permit.read_only and request.path not in _READ_ONLY_PATHS:
        raise RefusedError(
            phrase(
                "The key {name} may only read {read_only_paths}.",
                name=permit.name,
                read_only_paths=" and ".join(_READ_ONLY_PATHS),
            ),
            "Use a key that was added without --read-only.",
            reason=Reason.READ_ONLY_KEY,
        )


def _offered_keys(request: web.Request) -> Iterator[bytes]:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield token.strip().encode(errors="surrogateescape")
    for protocol in map(str.strip, request.headers.get("Sec-WebSocket-Protocol", "").split(",")):
        if protocol.startswith("key."):
            with suppress(ValueError):
                yield base64.urlsafe_b64decode(protocol.removeprefix("key.") + "==")
        elif protocol.startswith(_OPENAI_KEY_PROTOCOL):
            yield protocol.removeprefix(_OPENAI_KEY_PROTOCOL).encode(errors="surrogateescape")

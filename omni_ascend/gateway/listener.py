"""Listen for clients, and let them finish at shutdown."""

import asyncio
import errno
import ssl
import time
from contextlib import suppress
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.gateway.app import build_app
from omni_ascend.gateway.state import Gateway, shutting_down
from omni_ascend.gateway.transport.websocket import Connection
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.settings.api_key import check_api_key
from omni_ascend.settings.keys import keys_path, read_keys
from omni_ascend.support.addresses import is_loopback, url_of
from omni_ascend.support.proxies import TrustedProxies

_STOP_SECONDS = 2
_DRAIN_POLL_SECONDS = 0.05
# Longer than a program takes between two steps of one exchange, or a call between two chunks.
_IDLE_SESSION_SECONDS = 3


def check_exposure(settings: Settings) -> None:
    check_api_key(settings.api_key)
    TrustedProxies(settings.trusted_proxy)
    read_keys(settings.home)  # a damaged file is named now, and not at the first request
    if settings.api_key or keys_path(settings.home).exists():
        return
    if wildcard := next((origin for origin in settings.allow_origin if "*" in origin), None):
        raise UsageError(
            phrase(
                "Without a key, --allow-origin {wildcard!r} would let strangers' pages use "
                "the model.",
                wildcard=wildcard,
            ),
            "Set --api-key, run `omni-ascend keys add NAME`, or name each origin in full.",
        )
    if not is_loopback(settings.host) and not settings.no_auth:
        raise UsageError(
            phrase(
                "Listening on {host} would let anyone on the network use the model.",
                host=settings.host,
            ),
            "Set --api-key, run `omni-ascend keys add NAME`, or pass --no-auth if you want that.",
        )


class Listener:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._requests = 0
        app = build_app(gateway)
        app.middlewares.insert(0, self._count)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=_STOP_SECONDS)
        self._servers: list[asyncio.Server] = []

    async def __aenter__(self) -> Self:
        settings = self._gateway.settings
        tls = tls_context(settings)
        await self._runner.setup()
        port = await self._listen(settings.host, settings.port, tls)
        self.url = self.local_url = url_of(settings.host, port, secure=bool(tls))
        if settings.host == "0.0.0.0" and not tls:
            self.local_url = url_of("127.0.0.1", port)
        elif tls or not is_loopback(settings.host):
            # So that this home's commands need neither a route nor a certificate for the name.
            self.local_url = url_of("127.0.0.1", await self._listen("127.0.0.1", 0, None))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._wait_until_idle(_STOP_SECONDS)
        await self._stop()

    def end_sessions(self) -> None:
        self._gateway.closed_to_newcomers = True
        for session in list(self._gateway.sessions.values()):
            session.end(shutting_down())

    async def drain(self) -> None:
        """Let those who are talking or waiting finish, and end the sessions that are idle."""
        gateway = self._gateway
        gateway.draining = True
        await asyncio.sleep(gateway.settings.drain_grace)
        gateway.closed_to_newcomers = True
        ending = asyncio.create_task(self._end_idle_sessions())
        try:
            await self._wait_until_idle(gateway.settings.drain_timeout)
        finally:
            ending.cancel()

    async def _end_idle_sessions(self) -> None:
        await asyncio.sleep(_IDLE_SESSION_SECONDS)
        while True:
            for session in list(self._gateway.sessions.values()):
                if time.monotonic() - session.busy_until() > _IDLE_SESSION_SECONDS:
                    session.end(shutting_down())
            await asyncio.sleep(_DRAIN_POLL_SECONDS)

    async def _wait_until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._requests or not self._gateway.pool.idle:
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)

    @web.middleware
    async def _count(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._requests += 1
        try:
            return await handler(request)
        finally:
            self._requests -= 1

    async def _listen(self, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        loop = asyncio.get_running_loop()
        try:
            server = await loop.create_server(self._accept, host, port, ssl=tls, backlog=1024)
        except (OSError, UnicodeError) as error:
            await self._stop()
            raise _cannot_listen(host, port, error) from None
        self._servers.append(server)
        return int(server.sockets[-1].getsockname()[1])

    def _accept(self) -> Connection:
        assert self._runner.server
        return Connection(
            self._runner.server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]  # documented, though not in the annotation
            auto_decompress=False,
            keepalive_timeout=self._gateway.settings.idle_timeout,
        )

    async def _stop(self) -> None:
        for server in self._servers:
            server.close()
        await self._runner.cleanup()


def check_can_listen(host: str, port: int) -> None:
    """Bind as `serve` does, on every address that the name has, and let go."""

    async def bind() -> None:
        loop = asyncio.get_running_loop()
        (await loop.create_server(asyncio.Protocol, host, port, start_serving=False)).close()

    try:
        asyncio.run(bind())
    except (OSError, UnicodeError) as error:
        raise _cannot_listen(host, port, error) from None


def _cannot_listen(host: str, port: int, error: OSError | UnicodeError) -> OmniError:
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        return OmniError(
            phrase("Port {port} on {host} is already in use.", port=port, host=host),
            "Stop what listens there, or choose another --port.",
        )
    why = error.strerror if isinstance(error, OSError) else error
    return OmniError(
        phrase("Cannot listen on {host} port {port}: {why}.", host=host, port=port, why=why),
        "Check --host and --port.",
    )


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        if settings.tls_key:
            raise UsageError("--tls-key needs --tls-cert.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise UsageError(
            phrase(
                "Cannot load the certificate {tls_cert}: {strerror}.",
                tls_cert=settings.tls_cert,
                strerror=error.strerror,
            ),
            "Give a PEM certificate, and its unencrypted key with --tls-key.",
        ) from None
    return context

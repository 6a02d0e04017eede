"""End all that a revoked key has under way: its requests, whatever they wait for, and sessions."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.state import CALLER, OpenSession
from omni_ascend.gateway.transport.keyring import Keyring
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.reasons import Reason

_POLL_SECONDS = 0.25
# Set on a request whose handler we have cancelled.
_CUT_SHORT_BY = web.RequestKey("cut_short_by", RefusedError)


@dataclass
class Revocation:
    _keys: Keyring
    _sessions: Mapping[str, OpenSession]

    def __post_init__(self) -> None:
        self._requests: dict[asyncio.Task[object] | None, web.Request] = {}

    async def watch(self, _: web.Application) -> AsyncIterator[None]:
        """For `cleanup_ctx`: a key's work must end although nobody sends anything."""

        async def poll() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self.catch_up()

        polling = asyncio.create_task(poll())
        yield
        polling.cancel()

    def catch_up(self) -> None:
        """Read the key file if it has changed, and act on it."""
        if not self._keys.refresh():
            return
        for session in list(self._sessions.values()):
            if self._keys.has_revoked(caller := session.visit.caller):
                session.end(_revoked(caller))
        for handler, request in list(self._requests.items()):
            if handler and self._keys.has_revoked(caller := request[CALLER]):
                del self._requests[handler]
                request[_CUT_SHORT_BY] = _revoked(caller)
                handler.cancel()

    def check(self, caller: Caller) -> None:
        """Before a session begins new work, so that none begins between two polls."""
        if caller.key_name:
            self.catch_up()
            if self._keys.has_revoked(caller):
                raise _revoked(caller)

    @contextmanager
    def following(self, request: web.Request) -> Iterator[None]:
        """Around a handler, which is cancelled and fails by name if its key is revoked."""
        self._requests[asyncio.current_task()] = request
        try:
            yield
        except asyncio.CancelledError:
            if refusal := cut_short_by(request):
                raise refusal from None
            raise
        finally:
            self.let_go()

    def let_go(self) -> None:
        """Stop following the present request. One that has become a session is ended as such."""
        self._requests.pop(asyncio.current_task(), None)


REVOCATION = web.AppKey("revocation", Revocation)


def cut_short_by(request: web.Request) -> RefusedError | None:
    """Why its handler was cancelled, unless that was for the client's own leaving."""
    return request.get(_CUT_SHORT_BY)


def _revoked(caller: Caller) -> RefusedError:
    return RefusedError(
        phrase("The key {name} has been revoked.", name=caller.name),
        "Ask the server's operator for a new one.",
        reason=Reason.INVALID_API_KEY,
    )

"""End a revoked or expired key's requests, whatever they wait for, and its sessions."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.state import CALLER, OpenSession
from omni_ascend.gateway.transport.keyring import Keyring
from omni_ascend.protocol.caller import Caller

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
                self._keys.refresh()
                self._end_refused()  # a key expires without any change to the file

        polling = asyncio.create_task(poll())
        yield
        polling.cancel()

    def catch_up(self) -> None:
        """Read the key file if it has changed, and act on it."""
        if self._keys.refresh():
            self._end_refused()

    def _end_refused(self) -> None:
        for session in list(self._sessions.values()):
            if refusal := self._keys.refusal_of(session.visit.caller):
                session.end(refusal)
        for handler, request in list(self._requests.items()):
            if handler and (refusal := self._keys.refusal_of(request[CALLER])):
                del self._requests[handler]
                request[_CUT_SHORT_BY] = refusal
                handler.cancel()

    def check(self, caller: Caller) -> None:
        """Before a session begins new work, so that none begins between two polls."""
        if caller.key_name:
            self.catch_up()
            if refusal := self._keys.refusal_of(caller):
                raise refusal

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

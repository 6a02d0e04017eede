"""Tell legacy callers apart, although the API has no sessions.

A caller is known by the `session_id` that `omni_init` gave it, in the body, a header or a cookie.
One that sends none is known by its address and program, and those that look alike take turns.
"""

import asyncio
from pathlib import Path

from aiohttp import web

from omni_ascend.errors import BusyError
from omni_ascend.gateway.legacy.call import LegacyCall
from omni_ascend.gateway.legacy.conversation import LegacyConversation, no_conversation
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Gateway, visit_of
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.turn import Turn

COOKIE = "omni_session"
# The caller, its address and User-Agent.
_Fingerprint = tuple[Caller, str, str | None]
_SEND_AN_ID = 'Send "session_id": "new" to omni_init, and the id that it returns with later calls.'


class Callers:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._by_id: dict[str, LegacyConversation] = {}
        self._anonymous: dict[_Fingerprint, LegacyConversation] = {}

    def find(
        self, request: web.Request, body: Fields, *, adding: bool = False
    ) -> LegacyConversation:
        session_id = _claimed_id(request, body)
        anonymous = self._anonymous.get(_fingerprint(request))
        found = self._by_id.get(session_id) if session_id else anonymous
        if not found or not found.opened:
            raise no_conversation()
        if session_id:
            self._forget_anonymous(session_id)
        elif found.contested and adding:
            found.end()
            raise _in_use("has called too, and the two cannot be told apart")
        found.contested = False
        return found

    async def begin(
        self,
        request: web.Request,
        body: Fields,
        opening: Turn,
        output: Path | None,
        live: LegacyCall | None,
    ) -> LegacyConversation:
        gateway, session_id = self._gateway, _claimed_id(request, body)
        if earlier := self._by_id.get(session_id):
            earlier.end()
        visit = visit_of(request)
        self._make_room(visit.caller)
        conversation = LegacyConversation(visit, opening, output, live, self._forget)
        self._by_id[conversation.id] = conversation
        gateway.sessions[conversation.id] = conversation
        try:
            async with conversation.call():
                if not session_id:
                    await self._take_over(_fingerprint(request), conversation)
                lease = await conversation.lease()
                if live or opening.speak:
                    await lease.ready()  # callers allow for a load here, and not later
        except BaseException:
            conversation.end()
            raise
        conversation.opened = True
        return conversation

    async def _take_over(self, fingerprint: _Fingerprint, newcomer: LegacyConversation) -> None:
        settings = self._gateway.settings
        try:
            async with asyncio.timeout(settings.max_wait):
                while (other := self._anonymous.get(fingerprint)) and not other.idle.is_set():
                    await other.idle.wait()
        except TimeoutError:
            if other:
                other.contested = True
            raise _in_use("is still active") from None
        if other and other.transcript.awaits_reply:
            # Its `decode` would be taken for the newcomer's.
            other.contested = True
            raise _in_use(
                phrase(
                    "has a question open, for at most {idle_timeout:g} s",
                    idle_timeout=settings.idle_timeout,
                )
            )
        if other:
            other.end()
        self._anonymous[fingerprint] = newcomer

    def _make_room(self, caller: Caller) -> None:
        gateway = self._gateway
        if gateway.pool.queue.check_room(caller):
            return  # one of another caller's flood gives way
        if len(self._by_id) < gateway.settings.max_queue + len(gateway.pool.engines):
            return
        idle = next((c for c in self._by_id.values() if c.idle.is_set()), None)
        if not idle:
            raise gateway.pool.queue.full_error()
        idle.end()

    def _forget(self, session_id: str) -> None:
        del self._by_id[session_id], self._gateway.sessions[session_id]
        self._forget_anonymous(session_id)

    def _forget_anonymous(self, session_id: str) -> None:
        self._anonymous = {key: c for key, c in self._anonymous.items() if c.id != session_id}


def _claimed_id(request: web.Request, body: Fields) -> str:
    header = request.headers.get("X-Session-Id")
    return body.text("session_id") or header or request.cookies.get(COOKIE, "")


def _fingerprint(request: web.Request) -> _Fingerprint:
    caller = visit_of(request).caller
    return caller, caller.address, request.headers.get("User-Agent")


def _in_use(state: str) -> BusyError:
    return BusyError(
        phrase("Another legacy caller at this address {state}.", state=state), _SEND_AN_ID
    )

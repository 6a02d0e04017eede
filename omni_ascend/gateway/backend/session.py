"""A session on `/backend`: read `session.init`, wait for an engine, and talk."""

import time

from omni_ascend.errors import OmniError
from omni_ascend.gateway.backend.dialogue import BackendDialogue
from omni_ascend.gateway.backend.requests import read_init
from omni_ascend.gateway.transport.access import DEMO_PREFIX
from omni_ascend.gateway.transport.request_body import session_too_long, time_limit
from omni_ascend.gateway.transport.websocket import SocketSession
from omni_ascend.protocol.failures import explanation, kind_of
from omni_ascend.protocol.turn import size_of
from omni_ascend.protocol.wire import Json


class BackendSession(SocketSession):
    async def talk(self) -> None:
        gateway, settings = self.gateway, self.gateway.settings
        for_demo = self.request.path.startswith(DEMO_PREFIX)
        init = await read_init(gateway, await self.inbox.next(), for_demo=for_demo)
        dialogue = BackendDialogue(gateway, self.id, init, self.inbox, self.outbox)
        voice, turn = init.call.voice, None
        self.inbox.keep(held := len(init.call.system) + (len(voice.pcm) if voice else 0))
        if init.input_first:
            async with time_limit(settings.max_session, session_too_long(settings)):
                turn = await dialogue.read_first_input()
            self.inbox.keep(held + size_of(turn.parts))
        on_position = self._tell_position if init.wants_positions else None
        async with gateway.lease(init.mode, on_position, turn, voice) as lease:
            self.inbox.stop_waiting()
            async with time_limit(settings.max_session, session_too_long(settings)):
                await dialogue.run(lease)

    def _tell_position(self, position: int) -> None:
        state = self.gateway.pool.reason_to_wait
        self.outbox.put({"type": "session.queued", "position": position, "state": state})

    def stamp(self) -> Json:
        return {"session_id": self.id, "server_send_ts": time.time()}

    def last_message(self, error: OmniError | None) -> Json:
        if not error:
            return {"type": "session.closed", "reason": "client_closed"}
        diagnostic = {**explanation(error), "kind": kind_of(error)}
        return {"type": "session.closed", "reason": error.reason, "diagnostic": diagnostic}

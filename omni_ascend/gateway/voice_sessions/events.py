"""What both voice APIs do with events: give each an id, and survive a bad one."""

import asyncio
import secrets
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from aiohttp import web

from omni_ascend.errors import OmniError
from omni_ascend.gateway.observing.request_record import REQUEST
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import read_base64
from omni_ascend.gateway.transport.request_body import client_idle
from omni_ascend.gateway.transport.websocket import SocketSession
from omni_ascend.protocol.failures import kind_of
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

Handler = Callable[[Fields], Awaitable[None] | None]
# OpenAI's limit. An id is repeated in answers, so it must stay small.
_LONGEST_EVENT_ID = 512
# More base64 than this is decoded off the event loop.
_QUICK_BASE64 = 2**18
# These come fifty times a second.
_STREAMED_SOUND = ("input_audio_buffer.append", "session.input_audio.append")
_ENDS_THE_SESSION = (Reason.IDLE_TIMEOUT, Reason.INVALID_API_KEY)


def new_id(prefix: str) -> str:
    """At most 32 characters, since clients send ids back to servers that take no more."""
    return f"{prefix}_{secrets.token_hex(12)}"


def event_id_of(event: Fields) -> str | None:
    return event.text("event_id")[:_LONGEST_EVENT_ID] or None


def error_details(error: OmniError) -> Json:
    return {
        "type": kind_of(error),
        "code": error.reason,
        "message": str(error),
        "param": getattr(error, "field", None),
        "request_id": REQUEST.get().id,
    }


class VoiceSession(SocketSession):
    """A subclass's `talk` calls `answer_event` in a loop, with a handler for each type of event."""

    # The field of an error that repeats the id of the event at fault.
    cause_field = "event_id"

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self.inbox.binary_is_fatal = False

    def send(self, kind: str, /, **fields: object) -> None:
        self.outbox.put({"type": kind, **fields})

    def send_error(self, error: OmniError, client_event_id: str | None = None) -> None:
        self.outbox.put(self.error_event(error, client_event_id))

    def error_event(self, error: OmniError, client_event_id: str | None = None) -> Json:
        details = error_details(error) | {self.cause_field: client_event_id}
        return {"type": "error", "error": details}

    async def answer_event(self, handlers: Mapping[str, Handler]) -> None:
        """A refusal is an `error` event, and the session goes on."""
        await asyncio.sleep(0)  # a backlog of events must not hold up other clients
        await self.outbox.has_room()
        event_id = None
        try:
            event = await self._next_event()
            event_id = event_id_of(event)
            event.require("type")
            kind = event.choice("type", handlers)
            if kind not in _STREAMED_SOUND:
                self.inbox.check_key()
            if work := handlers[kind](event):
                await work
        except OmniError as error:
            if error.reason in _ENDS_THE_SESSION:
                raise
            self.send_error(error, event_id)

    @abstractmethod
    def idle_since(self) -> float:
        """When the client's silence began to count. That is now, while it waits for us."""

    def busy_until(self) -> float:
        return max(super().busy_until(), self.idle_since())

    async def _next_event(self) -> Fields:
        settings, began = self.gateway.settings, time.monotonic()
        while (idle := time.monotonic() - max(began, self.idle_since())) < settings.idle_timeout:
            with suppress(TimeoutError):
                async with asyncio.timeout(settings.idle_timeout - idle):
                    return await self.inbox.next_whenever()
        raise client_idle(settings)

    async def read_audio(self, event: Fields, convert: Callable[[bytes], bytes] = bytes) -> bytes:
        def read() -> bytes:
            return convert(read_base64(event, "audio"))

        is_long = len(event.text("audio")) > _QUICK_BASE64
        return await self.visit.decode(read) if is_long else read()

    def stamp(self) -> Json:
        return {"event_id": new_id("event")}

    def last_message(self, error: OmniError | None) -> Json | None:
        return self.error_event(error) if error else None

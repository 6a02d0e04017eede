"""A session on `/v1/live/sessions`: what each of the client's events does."""

import asyncio
import time
from functools import partial

from aiohttp import web

from omni_ascend.errors import OmniError
from omni_ascend.gateway.live.call import LiveCall
from omni_ascend.gateway.live.options import read_options
from omni_ascend.gateway.openai.models import model_id
from omni_ascend.gateway.openai.parameters import cannot_honour, listed_names
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.transport.request_body import session_limit
from omni_ascend.gateway.voice_sessions.audio_formats import AudioInput
from omni_ascend.gateway.voice_sessions.events import Handler, VoiceSession, event_id_of
from omni_ascend.protocol.turn import INPUT_RATE, SAMPLE_BYTES
from omni_ascend.protocol.waiting import Wait
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

_ONLY_SOUND = "once a call has begun, the model takes only sound"
_NOT_MID_CALL = (
    "session.instructions.append",
    "session.thinking.append",
    "session.commentary.append",
    "response.item.create",
    "response.create",
)
_EXPIRED = (Reason.SESSION_TOO_LONG, Reason.IDLE_TIMEOUT)


class LiveSession(VoiceSession):
    cause_field = "client_event_id"
    # These exist from `session.start` on.
    _call: LiveCall
    _decoder: AudioInput

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self._start_id: str | None = None
        self._close_id: str | None = None
        self._configured = self._muted = self._closing = False
        # From `session.started` on.
        self._expires_at = 0

    async def talk(self) -> None:
        handlers = self._handlers()
        before: dict[str, Handler] = dict.fromkeys(handlers, _too_early)
        before |= {"session.start": self._start, "session.close": self._end_call}
        async with session_limit(self.gateway.settings):
            while not (self._configured or self._closing):
                await self.answer_event(before)
        if self._closing:
            return
        jobs = (self._hold_engine(), self._answer_until_closed(handlers), self._call.play())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()

    def idle_since(self) -> float:
        """A client is not idle while it waits for an engine."""
        return (self._call.open_since or time.monotonic()) if self._configured else 0

    def busy_until(self) -> float:
        has_unheard_sound = self._configured and self._call.input.seconds >= 1
        return time.monotonic() if has_unheard_sound else super().busy_until()

    def last_message(self, error: OmniError | None) -> Json | None:
        reason = "close_requested" if self._closing else "remote_hangup"
        if error:
            if not self._expires_at:
                return self.error_event(error, self._start_id)
            self.send_error(error)
            reason = "expired" if error.reason in _EXPIRED else "connection_lost"
        return {
            "type": "session.closed",
            "reason": reason,
            "session": self._describe(),
            "usage": {"seconds": self._call.seconds if self._configured else 0},
            "client_event_id": self._close_id,
        }

    def _handlers(self) -> dict[str, Handler]:
        return {
            "session.start": _started_already,
            "session.input_audio.append": self._append,
            "session.input_audio.mute": partial(self._mute, muted=True),
            "session.input_audio.unmute": partial(self._mute, muted=False),
            "session.update": self._update,
            "session.close": self._end_call,
            **dict.fromkeys(_NOT_MID_CALL, _not_mid_call),
        }

    async def _answer_until_closed(self, handlers: dict[str, Handler]) -> None:
        while not self._closing:
            await self.answer_event(handlers)

    async def _hold_engine(self) -> None:
        voice = self._call.options.call.voice
        async with self.visit.lease_for_session("full_duplex", voice, self._tell_wait) as lease:
            self.inbox.stop_waiting()
            async with session_limit(self.gateway.settings):
                await self._call.converse(lease, self._announce)

    def _tell_wait(self, wait: Wait) -> None:
        self._call.inform(Reason.QUEUED, wait.describe())

    async def _start(self, event: Fields) -> None:
        event.require("session")
        read = partial(read_options, self.gateway, event.child("session"))
        options = await self.visit.decode(read)
        self._call, self._decoder = LiveCall(self, options), AudioInput(options.format)
        self._start_id, self._configured = event_id_of(event), True

    def _announce(self) -> None:
        self._expires_at = int(time.time() + self.gateway.settings.max_session)
        self.send("session.started", session=self._describe(), client_event_id=self._start_id)
        options = self._call.options
        if options.ignored:
            names = listed_names(options.ignored)
            self._call.inform(Reason.IGNORED_PARAMETER, f"These have no effect: {names}.")
        if options.trimmed:
            message = (
                f"The oldest {options.trimmed} messages of session.input do not fit --context."
            )
            self._call.inform(Reason.CONTEXT_EXCEEDED, message)

    def _describe(self) -> Json:
        session: Json = {"id": self.id, "model": model_id(self.gateway), "status": "active"}
        if self._configured:
            format = self._call.options.format
            session["audio"] = {"format": {"type": format.type, "rate": format.rate}}
        return session | {"expires_at": self._expires_at}

    async def _append(self, event: Fields) -> None:
        if event.values.get("audio") == "":
            return
        size, most = len(event.text("audio")), self.gateway.settings.max_audio_seconds
        if self._call.input.seconds + self._decoder.format.seconds(size * 3 // 4 - 2) > most:
            raise event.refuse(
                "audio",
                f"is dropped: over {most} s (--max-audio-seconds) would be waiting to be heard.",
                "Send sound in real time.",
                Reason.INPUT_BACKLOG,
            )
        pcm = await self.read_audio(event, lambda data: self._decoder.feed(data).tobytes())
        self._call.hear(bytes(len(pcm)) if self._muted else pcm)
        self.inbox.keep(int(self._call.input.seconds * INPUT_RATE * SAMPLE_BYTES))

    def _mute(self, event: Fields, *, muted: bool) -> None:
        self._muted = muted
        kind = "session.input_audio.muted" if muted else "session.input_audio.unmuted"
        self.send(kind, client_event_id=event_id_of(event))

    def _update(self, event: Fields) -> None:
        session = event.child("session")
        if changed := [key for key in session.values if key in session]:
            raise cannot_honour(session, listed_names(changed[:1]), _ONLY_SOUND)
        self.send("session.updated", session=self._describe(), client_event_id=event_id_of(event))

    def _end_call(self, event: Fields) -> None:
        self._close_id, self._closing = event_id_of(event), True
        if self._configured and (unheard := self._call.input.seconds) >= 1:
            message = f"The call was closed before the model had heard the last {unheard:.0f} s."
            self._call.inform(Reason.BEHIND_REAL_TIME, message)


def _too_early(event: Fields) -> None:
    fix = "Send session.start first."
    raise event.refuse("type", f"is {event.text('type')}.", fix, Reason.UNEXPECTED_MESSAGE_TYPE)


def _started_already(event: Fields) -> None:
    fix = "Open a new connection for a new session."
    raise event.refuse("type", "is session.start again.", fix, Reason.UNEXPECTED_MESSAGE_TYPE)


def _not_mid_call(event: Fields) -> None:
    raise event.refuse(
        "type",
        f"is {event.text('type')}, but {_ONLY_SOUND}.",
        "Put the text in session.start, or use /v1/realtime.",
        Reason.UNSUPPORTED_VALUE,
    )

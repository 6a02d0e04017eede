"""The routes under `/v1/stream`."""

from contextlib import aclosing
from dataclasses import replace
from functools import partial

from aiohttp import web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.answering.turns import answer, prepare
from omni_ascend.gateway.legacy.call import LegacyCall
from omni_ascend.gateway.legacy.callers import COOKIE, Callers
from omni_ascend.gateway.legacy.conversation import LegacyConversation
from omni_ascend.gateway.legacy.paths import MediaRoots
from omni_ascend.gateway.legacy.speech_files import SpeechFiles
from omni_ascend.gateway.legacy.transcript import system_text
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import MediaReader, one_clip
from omni_ascend.gateway.parsing.options import (
    ignored_names,
    read_call_config,
    read_length_penalty,
    read_slices,
    read_token_limit,
    unless_empty,
    warnings_field,
)
from omni_ascend.gateway.state import Gateway, visit_of
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import Stream
from omni_ascend.protocol.duplex import OPENING_CONFIG, Call
from omni_ascend.protocol.engine_files import CALL_FOLDER, round_folder
from omni_ascend.protocol.events import AudioDelta, Done, Event, Metrics, TextDelta
from omni_ascend.protocol.plan import check_system, require
from omni_ascend.protocol.tiling import with_most_slices
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.turn import Clip, Part, Role, Text, Turn, Voice, size_of
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError

_DEFAULT_MAX_TOKENS = 2048
_TEXT: Json = {"content": "", "stop": False, "is_listen": False, "end_of_turn": False}
_LISTEN = _TEXT | {"is_listen": True, "end_of_turn": True}
# A picture that comes with so little sound is a video's frame.
_LONGEST_FRAME_SECONDS = 1.5
_STOP = _TEXT | {"stop": True, "end_of_turn": True}


def ending(done: Done) -> Json:
    return {"finish_reason": done.finish_reason, **warnings_field(done)}


async def _pass_on(
    event: Event | ToolCall, stream: Stream | None, speech: SpeechFiles | None
) -> None:
    if isinstance(event, TextDelta) and stream:
        await stream.send_event(_TEXT | {"content": event.text})
    elif isinstance(event, AudioDelta) and speech:
        speech.add(event.pcm)
        if stream:
            await stream.write(b": speech\n\n")  # a comment, to wake the reader


class LegacyApi:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._roots = MediaRoots(gateway)
        self._callers = Callers(gateway)

    def routes(self) -> list[web.RouteDef]:
        handlers = {
            "omni_init": self.omni_init,
            "update_session_config": self.update_session_config,
            "prefill": self.prefill,
            "decode": self.decode,
            "break": self.hang_up,
        }
        return [web.post(f"/v1/stream/{name}", handler) for name, handler in handlers.items()]

    async def omni_init(self, request: web.Request) -> web.Response:
        self._gateway.admit()
        body = await read_json(request)
        duplex = body.flag("duplex_mode")
        speak = body.flag("use_tts", self._gateway.pool.capabilities.speech)
        require(self._gateway.pool.capabilities, speech=speak, vision=False)
        system = body.text("system_prompt") or system_text(
            body.text("voice_clone_prompt"), body.text("assistant_prompt"), duplex=duplex
        )
        check_system(
            system, "full_duplex" if duplex else "turn_based", self._gateway.pool.capabilities
        )
        voice: Voice | None = self._gateway.voices.find(body.text("voice"))
        if name := body.text("voice_audio"):
            if voice:
                raise body.refuse("voice", "cannot go with `voice_audio`: it has its own sample.")
            voice = await visit_of(request).decode(partial(self._voice, name))
        named_output = body.text("output_dir")
        output = self._roots.output_folder(named_output) if speak and named_output else None
        opening = Turn((), system=system, speak=speak, voice=voice)
        live = None
        if duplex:
            live = LegacyCall(Call(system, voice, {**OPENING_CONFIG, **read_call_config(body)}))
        conversation = await self._callers.begin(request, body, opening, output, live)
        body.accept("media_type", "msg_type")  # each prefill shows what it brings
        ignored = ignored_names(body)
        extras = unless_empty(output_dir=speak and str(conversation.output), ignored=ignored)
        response = web.json_response({"success": True, "session_id": conversation.id, **extras})
        response.set_cookie(COOKIE, conversation.id, path="/v1/stream", httponly=True)
        return response

    async def update_session_config(self, request: web.Request) -> web.Response:
        body = await read_json(request)
        conversation = self._callers.find(request, body)
        config = read_call_config(body)
        reply: Json = {"success": True}
        async with conversation.call():
            if live := conversation.live:
                body.ignore(*live.configure(config))
                reply |= live.call.whole_config
            else:
                body.ignore(*config)
        return web.json_response(reply | unless_empty(ignored=ignored_names(body)))

    async def hang_up(self, request: web.Request) -> web.Response:
        conversation = self._callers.find(request, await read_json(request))
        if not conversation.live:
            raise RefusedError(
                "`break` ends a full-duplex call, and this conversation is not one.",
                "To stop a reply, close the connection of its `decode`.",
                reason=Reason.MODE_MISMATCH,
            )
        async with conversation.call():
            await conversation.hang_up(conversation.live)
        return web.json_response({"success": True})

    async def prefill(self, request: web.Request) -> web.Response:
        body = await read_json(request)
        conversation = self._callers.find(request, body, adding=True)
        async with conversation.call():
            try:
                await self._add(conversation, body)
            except OmniError as error:
                conversation.transcript.refusal = error
                raise
        audio_path, count = body.text("audio_path_prefix"), body.integer("cnt", 0)
        reply = {"success": True, "audio_path_prefix": audio_path, "cnt": count}
        return web.json_response(reply | unless_empty(ignored=ignored_names(body)))

    async def decode(self, request: web.Request) -> web.StreamResponse:
        body = await read_json(request)
        conversation = self._callers.find(request, body)
        async with Stream(request, {}) as events:
            stream = events if body.flag("stream", True) else None
            text, last, metrics = await self._reply(conversation, body, stream)
            body.accept("debug_dir", "round_idx")  # sent with every decode, in a call too
            last = last | unless_empty(ignored=ignored_names(body))
            if not stream:
                return web.json_response({"success": True, **last, "content": text})
            for event in (last, {"event": "metrics", **metrics}, "[DONE]"):
                await stream.send_event(event)
        return events.response

    async def _reply(
        self, conversation: LegacyConversation, body: Fields, stream: Stream | None
    ) -> tuple[str, Json, Metrics]:
        try:
            async with conversation.call():
                if conversation.live:
                    return await self._step(conversation, conversation.live, body, stream)
                done = await self._answer(conversation, body, stream)
        except RefusedError as error:
            if not isinstance(error, FieldError):
                conversation.transcript.withdraw_question()  # or every later one is refused too
            raise
        return done.text, _STOP | ending(done), done.metrics

    async def _add(self, conversation: LegacyConversation, body: Fields) -> None:
        count, role = body.integer("cnt", 0), body.text("role")
        if role not in ("", "user", "assistant"):
            raise body.refuse("role", "must be user or assistant.")
        count = 1 if count is None else count
        slices = read_slices(body)
        transcript, live = conversation.transcript, conversation.live
        if live and (body.text("text") or role == "assistant"):
            raise body.refuse(
                body.first("text", "role"),
                "cannot reach the model in full duplex.",
                "Send only the caller's sound and pictures.",
            )
        media = MediaReader(self._gateway.settings, transcript.unanswered_seconds)
        decode = (
            self._gateway.decode_for_call if live and live.is_open else conversation.visit.decode
        )
        parts = await decode(partial(self._parts, body, media))
        size = size_of([*(live.waiting_parts if live else transcript.parts), *parts])
        if size > 4 * self._gateway.settings.max_message_mb * 2**20:
            raise body.refuse("text", "makes the conversation too large.", "Start a new one.")
        conversation.hold(size)
        if live:
            live.add(parts, count=count, max_slices=slices or 0)
            return
        speaker: Role = "assistant" if role == "assistant" else "user"
        seconds = sum(part.seconds for part in parts if isinstance(part, Clip))
        if body.flag("frame") or 0 < seconds <= _LONGEST_FRAME_SECONDS:
            parts = with_most_slices(parts, slices or 0, numbered=False)
        elif slices is not None:
            parts = with_most_slices(parts, slices)
        transcript.add(speaker, parts, count=count, new_message=bool(role), notices=media.notices)

    async def _step(
        self,
        conversation: LegacyConversation,
        live: LegacyCall,
        body: Fields,
        stream: Stream | None,
    ) -> tuple[str, Json, Metrics]:
        """One chunk's text, the event that ends it, and its figures."""
        body.ignore(*live.configure(read_call_config(body)))
        output = conversation.output
        folder = self._roots.output_folder(output / CALL_FOLDER) if output else None
        step = await conversation.step(live, folder)
        if stream and step.text:
            await stream.send_event(_TEXT | {"content": step.text})
        if step.unsaved:
            raise step.unsaved
        is_idle = not (step.listened or step.text)
        last = _LISTEN if step.listened else _STOP
        last = last | unless_empty(turn_idle=is_idle)
        return step.text, last, {**step.metrics, "cnt": step.count}

    async def _answer(
        self, conversation: LegacyConversation, body: Fields, stream: Stream | None
    ) -> Done:
        round_number = body.integer("round_idx", -1)
        turn = replace(
            conversation.transcript.question(),
            max_tokens=read_token_limit(body, "n_predict", _DEFAULT_MAX_TOKENS),
            length_penalty=read_length_penalty(body),
        )
        if round_number is not None and round_number >= 0:
            conversation.round = round_number
        prepared = await prepare(conversation.visit, turn)
        speech, said = self._speech_files(conversation), ""
        event: Event | ToolCall | None = None
        try:
            with conversation.working():
                lease = await conversation.lease()
                async with aclosing(answer(conversation.visit, prepared, lease=lease)) as events:
                    async for event in events:
                        said += event.text if isinstance(event, TextDelta) else ""
                        await _pass_on(event, stream, speech)
        finally:
            # With nothing said, the question stands and `decode` can be called again.
            if said or isinstance(event, Done):
                conversation.transcript.record_reply(said)
                conversation.round += 1
        if speech:
            speech.finish()
        assert isinstance(event, Done)
        return event

    def _speech_files(self, conversation: LegacyConversation) -> SpeechFiles | None:
        if not conversation.output:
            return None
        folder = self._roots.output_folder(conversation.output / round_folder(conversation.round))
        return SpeechFiles(folder, conversation.round)

    def _voice(self, name: str) -> Clip:
        media = MediaReader(self._gateway.settings)
        return one_clip(media.sound_file(self._roots.read(name), name), name)

    def _parts(self, body: Fields, media: MediaReader) -> list[Part]:
        parts: list[Part] = []
        if name := body.text("img_path_prefix"):
            require(self._gateway.pool.capabilities, speech=False, vision=True)
            parts.append(media.picture(self._roots.read(name), name))
        if name := body.text("audio_path_prefix"):
            parts += media.sound_file(self._roots.read(name), name)
        if text := body.text("text"):
            parts.append(Text(text))
        return parts

"""`/v1/stream/omni_init`, `prefill` and `decode`."""

from contextlib import aclosing
from dataclasses import replace
from functools import partial

from aiohttp import web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.failures import FieldError
from omni_ascend.gateway.fields import Fields
from omni_ascend.gateway.intake import read_json
from omni_ascend.gateway.legacy.callers import COOKIE, Callers
from omni_ascend.gateway.legacy.conversation import Conversation
from omni_ascend.gateway.legacy.paths import MediaRoots
from omni_ascend.gateway.legacy.speech_files import SpeechFiles
from omni_ascend.gateway.legacy.transcript import system_text
from omni_ascend.gateway.media_reader import MediaReader, one_clip
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.streaming import Stream, events_of
from omni_ascend.gateway.waiting_room import size_of
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.failures import error_body
from omni_ascend.protocol.plan import check_system, require
from omni_ascend.protocol.speech_files import round_folder
from omni_ascend.protocol.turn import MAX_SLICES, Audio, Part, Role, Text, Turn
from omni_ascend.protocol.wire import Json

_DEFAULT_MAX_TOKENS = 2048
_FIXED_AT_START = ("temperature", "seed", "tts_temperature", "token2wav_device", "tts_gpu_layers")


class LegacyApi:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._roots = MediaRoots(gateway)
        self._callers = Callers(gateway)

    def routes(self) -> list[web.RouteDef]:
        handlers = (self.omni_init, self.prefill, self.decode)
        return [web.post(f"/v1/stream/{handler.__name__}", handler) for handler in handlers]

    async def omni_init(self, request: web.Request) -> web.Response:
        self._gateway.admit()
        body = await read_json(request)
        if body.flag("duplex_mode"):
            raise body.refuse(
                "duplex_mode", "is not offered here.", "Use /backend for full duplex."
            )
        speak = body.flag("use_tts", self._gateway.pool.capabilities.speech)
        require(self._gateway.pool.capabilities, speech=speak, vision=False)
        system = body.text("system_prompt") or system_text(
            body.text("voice_clone_prompt"), body.text("assistant_prompt")
        )
        check_system(system, "turn_based", self._gateway.pool.capabilities)
        voice = None
        if name := body.text("voice_audio"):
            voice = await self._gateway.decode(partial(self._voice, name))
        named_output = body.text("output_dir")
        output = self._roots.output_folder(named_output) if speak and named_output else None
        opening = Turn((), system=system, speak=speak, voice=voice)
        conversation = await self._callers.begin(request, body, opening, output)
        reply: Json = {"success": True, "session_id": conversation.id}
        if speak:
            reply["output_dir"] = str(conversation.output)
        if ignored := [key for key in _FIXED_AT_START if key in body]:
            reply["ignored"] = ignored
        response = web.json_response(reply)
        response.set_cookie(COOKIE, conversation.id, path="/v1/stream", httponly=True)
        return response

    async def prefill(self, request: web.Request) -> web.Response:
        body = await read_json(request)
        conversation = self._callers.find(request, body, adding=True)
        count, role = body.integer("cnt", 0), body.text("role")
        if role not in ("", "user", "assistant"):
            raise body.refuse("role", "must be user or assistant.")
        slices = body.integer("max_slice_nums", -1, MAX_SLICES) or 0
        async with conversation.call():
            transcript = conversation.transcript
            media = MediaReader(self._gateway.settings, transcript.unanswered_seconds)
            parts = await self._gateway.decode(partial(self._parts, body, media))
            size = size_of([*transcript.parts, *parts])
            if size > 4 * self._gateway.settings.max_message_mb * 2**20:
                raise body.refuse("text", "makes the conversation too large.", "Start a new one.")
            conversation.hold(size)
            speaker: Role = "assistant" if role == "assistant" else "user"
            transcript.add(
                speaker, parts, count=1 if count is None else count, new_message=bool(role)
            )
            if slices > 1:
                transcript.turn = replace(transcript.turn, max_slices=slices)
        audio_path = body.text("audio_path_prefix")
        return web.json_response({"success": True, "audio_path_prefix": audio_path, "cnt": count})

    async def decode(self, request: web.Request) -> web.StreamResponse:
        body = await read_json(request)
        conversation = self._callers.find(request, body)
        stream = Stream(request) if body.flag("stream", True) else None
        try:
            async with conversation.call():
                done = await self._answer(conversation, body, stream)
        except OmniError as error:
            if isinstance(error, RefusedError) and not isinstance(error, FieldError):
                conversation.transcript.withdraw_question()  # or it would sink every later one
            if not stream or not stream.started:
                raise
            await stream.send_event(error_body(error))
            return stream.response
        if not stream:
            return web.json_response({"success": True, "content": done.text})
        await stream.send_event(_fragment("", stop=True) | {"finish_reason": done.finish_reason})
        await stream.send_event({"event": "metrics", **done.metrics})
        await stream.send_event("[DONE]")
        return stream.response

    async def _answer(
        self, conversation: Conversation, body: Fields, stream: Stream | None
    ) -> Done:
        limit, round_number = body.integer("n_predict", -1), body.integer("round_idx", -1)
        turn = replace(
            conversation.transcript.question(),
            max_tokens=_DEFAULT_MAX_TOKENS if limit is None else None if limit < 0 else limit,
            length_penalty=body.number("length_penalty", 0.01, 100),
        )
        if round_number is not None and round_number >= 0:
            conversation.round = round_number
        speech, said = self._speech_files(conversation), ""
        event: Event | None = None
        try:
            async with aclosing(events_of(partial(conversation.answer, turn))) as events:
                async for event in events:
                    if isinstance(event, TextDelta):
                        said += event.text
                        if stream:
                            await stream.send_event(_fragment(event.text))
                    elif isinstance(event, AudioDelta) and speech:
                        speech.add(event.pcm)
                        if stream:
                            await stream.write(b": speech\n\n")  # a comment, to wake the reader
        finally:
            # With nothing said, the question stands and `decode` can be called again.
            if said or isinstance(event, Done):
                conversation.transcript.record_reply(said)
                conversation.round += 1
        if speech:
            speech.finish()
        assert isinstance(event, Done)
        return event

    def _speech_files(self, conversation: Conversation) -> SpeechFiles | None:
        if not conversation.output:
            return None
        folder = self._roots.output_folder(conversation.output / round_folder(conversation.round))
        try:
            return SpeechFiles(folder, conversation.round)
        except OSError as error:
            raise OmniError(f"Cannot write to {folder}: {error.strerror}.") from None

    def _voice(self, name: str) -> Audio:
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


def _fragment(text: str, *, stop: bool = False) -> Json:
    return {"content": text, "stop": stop, "is_listen": False, "end_of_turn": stop}

"""`/v1/audio/speech`: a text read aloud, piece by piece."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from omni_ascend.errors import EngineError
from omni_ascend.gateway.openai.long_jobs import answer_piece, token_usage
from omni_ascend.gateway.openai.parameters import ignored_header, one_of, sort_parameters
from omni_ascend.gateway.openai.speech_encoder import SpeechEncoder
from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.transport.fields import Fields
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import send_bytes, send_events
from omni_ascend.media.encode import CONTENT_TYPES
from omni_ascend.protocol.events import AudioDelta, Done, Notice, TextDelta
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import Json, encode
from omni_ascend.reasons import Reason
from omni_ascend.speech.prompts import reading_turn
from omni_ascend.speech.sentences import pronounceable, split_for_reading

_HONOURED = ("input", "model", "instructions", "response_format", "speed", "stream_format")
# OpenAI's limit, which also bounds what a FLAC reply holds in memory.
_MOST_CHARACTERS = 4096


async def speak(request: web.Request) -> web.StreamResponse:
    gateway = request.app[GATEWAY]
    gateway.admit()
    reading = _Reading(gateway, await read_json(request))
    if reading.as_events:
        return await send_events(request, reading.events(), reading.headers)
    return await send_bytes(request, reading.chunks(), reading.content_type, reading.headers)


class _Reading:
    def __init__(self, gateway: Gateway, body: Fields) -> None:
        self.headers = ignored_header(sort_parameters(body, _HONOURED, {}))
        self.as_events = one_of(body, "stream_format", ("audio", "sse"), "audio") == "sse"
        audio_format = one_of(body, "response_format", CONTENT_TYPES, "mp3")
        self.content_type = CONTENT_TYPES[audio_format]
        self._sound = SpeechEncoder(
            audio_format, streamed=True, speed=body.number("speed", 0.25, 4) or 1
        )
        pieces = filter(pronounceable, split_for_reading(_bounded_text(body, "input")))
        style = _bounded_text(body, "instructions")
        self._turns = [reading_turn(piece, style=style) for piece in pieces]
        if not self._turns:
            raise body.refuse("input", "has nothing to pronounce.")
        self._gateway = gateway
        self._replies: list[Done] = []

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        for turn in self._turns:
            async with aclosing(self._speech(turn)) as speech:
                async for pcm in speech:
                    if chunk := await self._sound.feed(pcm):
                        yield chunk
        if chunk := await self._sound.finish():
            yield chunk

    async def _speech(self, turn: Turn) -> AsyncGenerator[bytes, None]:
        """A piece that gave no speech has sent nothing, so it can be asked for once more."""
        for _ in range(2):
            has_text = spoken = False
            answer = answer_piece(self._gateway, turn, first=not self._replies)
            async with aclosing(answer) as events:
                async for event in events:
                    if isinstance(event, Done):
                        self._replies.append(event)
                    elif isinstance(event, TextDelta):
                        has_text = True
                    # Even an empty reply has a moment of sound.
                    elif isinstance(event, AudioDelta) and has_text:
                        spoken = True
                        yield event.pcm
            if spoken:
                break
        if failure := _failure(self._replies[-1], spoken=spoken):
            raise EngineError(failure.message, "Try again.", reason=failure.reason)

    async def events(self) -> AsyncGenerator[Json, None]:
        async with aclosing(self.chunks()) as chunks:
            async for chunk in chunks:
                yield {"type": "speech.audio.delta", "audio": encode(chunk)}
        yield {"type": "speech.audio.done", "usage": token_usage(self._replies)}


def _failure(done: Done, *, spoken: bool) -> Notice | None:
    """Sound has no place for a warning, so a reading that is not whole must fail."""
    notices = {notice.reason: notice for notice in done.warnings}
    if Reason.DEGENERATE_OUTPUT in notices:
        return notices[Reason.DEGENERATE_OUTPUT]
    if done.finish_reason == "length":
        return Notice(Reason.RUNAWAY_REPLY, "The model ran on far past the length of its task.")
    if not spoken:
        return Notice(Reason.NO_SPEECH, "The model left a part of the text unspoken.")
    return notices.get(Reason.SPEECH_INCOMPLETE)


def _bounded_text(body: Fields, key: str) -> str:
    text = body.text(key)
    if len(text) > _MOST_CHARACTERS:
        raise body.refuse(
            key,
            f"has {len(text)} characters; the limit is {_MOST_CHARACTERS}.",
            "Send it in parts, or use `omni-ascend speak`.",
            Reason.STRING_ABOVE_MAX_LENGTH,
        )
    return text

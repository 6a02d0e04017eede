"""`/v1/audio/speech`: a text read aloud, piece by piece."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from omni_ascend.gateway.answering.long_jobs import LongJob
from omni_ascend.gateway.openai.parameters import ignored_header, with_warnings
from omni_ascend.gateway.openai.speech_encoder import SpeechEncoder
from omni_ascend.gateway.openai.voices import read_voice
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.options import unless_empty
from omni_ascend.gateway.state import Visit, visit_of
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import send_bytes, send_events
from omni_ascend.media.encode import CONTENT_TYPES
from omni_ascend.protocol.events import AudioDelta
from omni_ascend.protocol.wire import Json, encode
from omni_ascend.reasons import Reason
from omni_ascend.speech.reading import Passage, ReadAloud

# OpenAI's limit, which also bounds what a FLAC reply holds in memory.
_MOST_CHARACTERS = 4096
# For a header, which cannot quote the text.
_NOT_READ = ["Front matter, comments, scripts, titles of links and lone symbols are not read."]


async def speak(request: web.Request) -> web.StreamResponse:
    visit = visit_of(request)
    visit.gateway.admit()
    speech = _Speech(visit, await read_json(request))
    if speech.as_events:
        return await send_events(request, speech.events(), speech.headers)
    return await send_bytes(request, speech.chunks(), speech.content_type, speech.headers)


class _Speech:
    def __init__(self, visit: Visit, body: Fields) -> None:
        voice = read_voice(visit.gateway, body)
        body.accept("model")
        self.as_events = body.choice("stream_format", ("audio", "sse"), "audio") == "sse"
        audio_format = body.choice("response_format", CONTENT_TYPES, "mp3")
        self.content_type = CONTENT_TYPES[audio_format]
        self._sound = SpeechEncoder(
            audio_format, streamed=True, speed=body.number("speed", 0.25, 4) or 1
        )
        text, style = _bounded_text(body, "input"), _bounded_text(body, "instructions")
        if not text:
            raise body.refuse("input", "is empty.")
        # Sound has no place for a warning, so a reading that is not whole must fail.
        self._reading = ReadAloud(text, voice, style, live=True, strict=True)
        self._job = LongJob(visit)
        self._warnings = [notice.message for notice in self._reading.not_read]
        self.headers = with_warnings(ignored_header(body.unread()), _NOT_READ * len(self._warnings))

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        async with aclosing(self._parts()) as parts:
            async for part in parts:
                if isinstance(part, Passage):
                    self._note_differences(part)
                elif chunk := await self._sound.feed(part.pcm):
                    yield chunk
        if chunk := await self._sound.finish():
            yield chunk

    async def _parts(self) -> AsyncGenerator[AudioDelta | Passage, None]:
        for part in self._reading.silence():
            yield part
        while turn := self._reading.next_turn():
            async with aclosing(self._job.answer(turn)) as events:
                async for event in events:
                    for part in self._reading.take(event):
                        yield part

    async def events(self) -> AsyncGenerator[Json, None]:
        async with aclosing(self.chunks()) as chunks:
            async for chunk in chunks:
                yield {"type": "speech.audio.delta", "audio": encode(chunk)}
        done = {"type": "speech.audio.done", "usage": self._job.usage()}
        yield done | unless_empty(warnings=self._warnings)

    def _note_differences(self, passage: Passage) -> None:
        if passage.differences:
            self._warnings.append(f"The model said {passage.said!r} for {passage.text!r}.")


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

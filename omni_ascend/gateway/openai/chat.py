"""`/v1/chat/completions`, whole or as a stream of chunks."""

import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from omni_ascend.gateway.openai.chat_request import ChatRequest, read_chat
from omni_ascend.gateway.openai.models import model_id
from omni_ascend.gateway.openai.parameters import ignored_header
from omni_ascend.gateway.openai.speech_encoder import SpeechEncoder
from omni_ascend.gateway.openai.stops import answer_until
from omni_ascend.gateway.options import warnings_field
from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import send_events
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.wire import Json, encode


async def complete(request: web.Request) -> web.StreamResponse:
    gateway = request.app[GATEWAY]
    gateway.admit()
    chat = await read_chat(gateway, await read_json(request))
    completion, headers = _Completion(gateway, chat), ignored_header(chat.ignored)
    if chat.stream:
        return await send_events(request, completion.chunks(), headers)
    return web.json_response(await completion.whole(), headers=headers)


class _Completion:
    def __init__(self, gateway: Gateway, chat: ChatRequest) -> None:
        self._chat = chat
        self._events = answer_until(gateway, chat.turn, chat.stops)
        self._sound = (
            SpeechEncoder(chat.audio_format, streamed=chat.stream) if chat.audio_format else None
        )
        token, self._created = secrets.token_hex(12), int(time.time())
        self._audio_id = f"audio_{token}"
        self._head = {
            "id": f"chatcmpl-{token}",
            "created": self._created,
            "model": model_id(gateway),
        }

    async def whole(self) -> Json:
        async with aclosing(self._events) as events:
            async for event in events:
                if isinstance(event, AudioDelta) and self._sound:
                    await self._sound.feed(event.pcm)
        assert isinstance(event, Done)
        message: Json = {"role": "assistant", "content": event.text, "refusal": None}
        if self._sound:
            message["audio"] = {
                "id": self._audio_id,
                "data": encode(await self._sound.finish()),
                "transcript": event.text,
                # At once: no speech is kept for later turns.
                "expires_at": self._created,
            }
        choice = _choice(event.finish_reason, message=message)
        completion = {**self._head, "object": "chat.completion", "choices": [choice]}
        return completion | _usage(event) | warnings_field(event)

    async def chunks(self) -> AsyncGenerator[Json, None]:
        sound, opened = self._sound, False
        async with aclosing(self._events) as events:
            async for event in events:
                # Only now, so that a failure before the first output keeps its HTTP status.
                if not opened:
                    opened = True
                    opening = {"audio": {"id": self._audio_id}} if sound else {"content": ""}
                    yield self._delta({"role": "assistant", **opening})
                if delta := await self._delta_of(event):
                    yield self._delta(delta)
        assert isinstance(event, Done)
        if sound:
            last = {"data": encode(await sound.finish()), "expires_at": self._created}
            yield self._delta({"audio": last})
        yield self._chunk([_choice(event.finish_reason, delta={})]) | warnings_field(event)
        if self._chat.include_usage:
            yield self._chunk([]) | _usage(event)

    async def _delta_of(self, event: Event) -> Json | None:
        if isinstance(event, TextDelta):
            return {"audio": {"transcript": event.text}} if self._sound else {"content": event.text}
        if isinstance(event, AudioDelta) and self._sound:
            data = await self._sound.feed(event.pcm)
            return {"audio": {"data": encode(data)}} if data else None
        return None

    def _delta(self, delta: Json) -> Json:
        return self._chunk([_choice(None, delta=delta)])

    def _chunk(self, choices: list[Json]) -> Json:
        chunk: Json = {**self._head, "object": "chat.completion.chunk", "choices": choices}
        return chunk | {"usage": None} if self._chat.include_usage else chunk


def _choice(finish_reason: str | None, **content: Json) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(done: Done) -> Json:
    counts = {"prompt_tokens": done.prompt_tokens, "completion_tokens": done.completion_tokens}
    return {"usage": {**counts, "total_tokens": sum(counts.values())}}

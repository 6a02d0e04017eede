"""`/v1/chat/completions`, whole or as a stream of chunks."""

import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from omni_ascend.gateway.answering.turns import answer, prepare
from omni_ascend.gateway.openai.chat_request import ChatRequest, read_chat
from omni_ascend.gateway.openai.models import model_id
from omni_ascend.gateway.openai.parameters import (
    for_its_user,
    ignored_header,
    overflow_in_known_words,
)
from omni_ascend.gateway.openai.speech_encoder import SpeechEncoder
from omni_ascend.gateway.parsing.options import warnings_field
from omni_ascend.gateway.state import Gateway, Visit, visit_of
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import send_events
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta, ThoughtDelta
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.wire import Json, encode, write_logprobs


async def complete(request: web.Request) -> web.StreamResponse:
    visit = visit_of(request)
    visit.gateway.admit()
    with overflow_in_known_words(visit.gateway.settings.context):
        return await _complete(visit, request)


async def _complete(visit: Visit, request: web.Request) -> web.StreamResponse:
    body = await read_json(request)
    visit = for_its_user(visit, body)
    chat = await read_chat(visit, body)
    del body  # or it would be held through the wait
    prepared = await prepare(visit, chat.turn, chat.rules)
    headers = ignored_header([*chat.ignored, *prepared.ignored])
    completion = _Completion(visit.gateway, chat, answer(visit, prepared))
    if chat.stream:
        return await send_events(request, completion.chunks(), headers)
    return web.json_response(await completion.whole(), headers=headers)


class _Completion:
    def __init__(
        self, gateway: Gateway, chat: ChatRequest, events: AsyncGenerator[Event | ToolCall, None]
    ) -> None:
        self._chat = chat
        self._events = events
        self._calls: list[Json] = []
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
                elif isinstance(event, ToolCall):
                    self._calls.append(_call(event))
        assert isinstance(event, Done)
        message: Json = {"role": "assistant", "content": event.text, "refusal": None}
        if event.thought:
            message["reasoning_content"] = event.thought
        if self._calls:
            message |= {"content": event.text or None, "tool_calls": self._calls}
        if self._sound and message["content"] is not None:
            message["audio"] = {
                "id": self._audio_id,
                "data": encode(await self._sound.finish()),
                "transcript": event.text,
                # At once: no speech is kept for later turns.
                "expires_at": self._created,
            }
        choice = self._last_choice(event, message=message)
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
        ending = self._last_choice(event, delta={})
        yield self._chunk([ending]) | warnings_field(event)
        if self._chat.include_usage:
            yield self._chunk([]) | _usage(event)

    def _last_choice(self, done: Done, **content: Json) -> Json:
        choice = _choice("tool_calls" if self._calls else done.finish_reason, **content)
        if done.logprobs:
            choice["logprobs"] = {"content": write_logprobs(done.logprobs), "refusal": None}
        return choice

    async def _delta_of(self, event: Event | ToolCall) -> Json | None:
        if isinstance(event, ToolCall):
            self._calls.append({"index": len(self._calls), **_call(event)})
            return {"tool_calls": self._calls[-1:]}
        if isinstance(event, TextDelta):
            return {"audio": {"transcript": event.text}} if self._sound else {"content": event.text}
        if isinstance(event, ThoughtDelta):
            return {"reasoning_content": event.text}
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


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _usage(done: Done) -> Json:
    counts = {"prompt_tokens": done.prompt_tokens, "completion_tokens": done.completion_tokens}
    details = {"prompt_tokens_details": {"cached_tokens": done.cached_tokens}}
    if done.thought_tokens:
        details["completion_tokens_details"] = {"reasoning_tokens": done.thought_tokens}
    return {"usage": {**counts, "total_tokens": sum(counts.values()), **details}}

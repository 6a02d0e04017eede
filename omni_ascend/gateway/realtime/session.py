"""A session on `/v1/realtime`: what each of the client's events does."""

import asyncio
import time
from dataclasses import replace
from functools import partial

from aiohttp import web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.openai.models import model_id
from omni_ascend.gateway.openai.parameters import read_metadata
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.options import ignored_names, unless_empty
from omni_ascend.gateway.realtime.conversation import AnnouncedItems
from omni_ascend.gateway.realtime.input_buffer import InputBuffer
from omni_ascend.gateway.realtime.item_fields import ItemReader, describe_with_sound
from omni_ascend.gateway.realtime.items import MOST_ITEMS, Content, Item, system_text
from omni_ascend.gateway.realtime.memory import SessionMemory
from omni_ascend.gateway.realtime.options import (
    ReplyOptions,
    SessionOptions,
    read_reply,
    read_session,
    short_text,
)
from omni_ascend.gateway.realtime.replies import Replies
from omni_ascend.gateway.realtime.response import ResponseRequest
from omni_ascend.gateway.realtime.transcripts import Transcripts
from omni_ascend.gateway.state import CALLER, GATEWAY
from omni_ascend.gateway.transport.request_body import (
    session_limit,
)
from omni_ascend.gateway.voice_sessions.events import Handler, VoiceSession, new_id
from omni_ascend.media.mixing import Samples
from omni_ascend.media.parts import audio_parts
from omni_ascend.protocol.plan import check_system, reserve_for
from omni_ascend.protocol.turn import INPUT_RATE, SAFE_CLIP_SAMPLES, SAMPLE_BYTES
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.speech.turn_detection import SAMPLES_PER_MS, Detection, SpeechStarted, TimedOut
from omni_ascend.support.validation import naming


class RealtimeSession(VoiceSession):
    subprotocols = (*VoiceSession.subprotocols, "realtime")

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        settings = self.gateway.settings
        self._expires_at = int(time.time() + settings.max_session)
        self._options = SessionOptions(
            ReplyOptions(speak=self.gateway.pool.capabilities.speech),
            only_transcribes=request.query.get("intent") == "transcription",
        )
        self._input = InputBuffer(settings.max_audio_seconds)
        # Room for the largest item that a message or the buffer can bring.
        sound_bytes = settings.max_audio_seconds * INPUT_RATE * SAMPLE_BYTES
        most_bytes = max(settings.max_message_mb * 2**20, sound_bytes + 2**20)
        self._items = AnnouncedItems(most_bytes, self.send)
        budget = self.gateway.budgets.realtime_bytes
        self._memory = SessionMemory(budget, self.visit.caller, self._items, self._other_bytes)
        self._transcripts = Transcripts(self, self._on_transcribed)
        self._replies = Replies(
            self, self._items, self._on_floor, self._memory.settle, self._transcripts
        )
        # The tokens by which the system prompt can surely grow.
        self._system_room = 0
        self._speech_item_id = new_id("item")
        self._last_reply = 0.0

    @classmethod
    async def serve(cls, request: web.Request) -> web.WebSocketResponse:
        with request.app[GATEWAY].budgets.realtime_sessions.holding(object(), 1, request[CALLER]):
            return await super().serve(request)

    async def talk(self) -> None:
        self.inbox.stop_waiting()  # the number of sessions bounds their memory instead
        try:
            async with session_limit(self.gateway.settings):
                await self._configure(self._options)
                self.send("session.created", session=self._describe())
                handlers = self._handlers()
                while True:
                    await self.answer_event(handlers)
                    self._memory.settle()
        finally:
            self._replies.close()
            self._memory.release()

    def _other_bytes(self) -> int:
        return self._input.size_with() + self._options.reply.tool_bytes + self._replies.size

    def _handlers(self) -> dict[str, Handler]:
        return {
            "session.update": self._update,
            "input_audio_buffer.append": self._append,
            "input_audio_buffer.commit": self._commit,
            "input_audio_buffer.clear": self._clear,
            "conversation.item.create": self._create_item,
            "conversation.item.retrieve": self._retrieve_item,
            "conversation.item.truncate": self._truncate_item,
            "conversation.item.delete": self._delete_item,
            "response.create": self._create_response,
            "response.cancel": lambda event: self._replies.cancel(event.text("response_id")),
        }

    def idle_since(self) -> float:
        """A client is not idle while it waits for a reply or a transcript, nor while it pings."""
        if self._replies.running or self._transcripts.are_wanted:
            return time.monotonic()
        return max(self.inbox.last_arrival, self._last_reply)

    def busy_until(self) -> float:
        has_work = self._replies.running or self._transcripts.are_wanted or self._input.hears_speech
        if has_work or not self.inbox.is_awaited:
            return time.monotonic()
        # With turn detection, the microphone sends even while nobody speaks.
        last_input = 0 if self._options.turn_detection else self.inbox.last_input
        return max(last_input, self._last_reply, self.outbox.busy_until())

    def _on_floor(self, reply_seconds: float | None) -> None:
        self._last_reply = time.monotonic() + (reply_seconds or 0)
        self._input.expect_speech_in(reply_seconds)

    def _on_transcribed(self, item: Item) -> None:
        if self._options.only_transcribes:
            item.retire()
            self._items.note_change(item)

    def _check_converses(self, event: Fields) -> None:
        if self._options.only_transcribes:
            raise event.refuse(
                "type",
                "has no place in a transcription session.",
                "Set `session.type` to realtime first.",
                Reason.UNSUPPORTED_VALUE,
            )

    def _describe(self) -> Json:
        head = {"id": self.id, "expires_at": self._expires_at}
        return head | self._options.describe(model_id(self.gateway))

    async def _configure(self, options: SessionOptions) -> None:
        detection = options.detection
        await self._input.configure(options.format, detection.rules if detection else None)
        self._options, self._system_room = options, 0

    async def _update(self, event: Fields) -> None:
        event.require("session")
        options, left_out = await read_session(self.visit, event.child("session"), self._options)
        self._memory.reserve(options.reply.tool_bytes - self._options.reply.tool_bytes)
        await self._configure(options)
        ignored = ignored_names(event, *left_out)
        self.send("session.updated", session=self._describe(), **unless_empty(ignored=ignored))

    async def _append(self, event: Fields) -> None:
        if event.values.get("audio") == "":
            return
        data = await self.read_audio(event)
        with naming("audio"):
            self._input.check_room(len(data))
        self._memory.reserve(self._input.size_with(len(data)) - self._input.size_with())
        with naming("audio"):
            async for found in self._input.append(data):
                try:
                    await self._on_detection(found)
                except OmniError as error:  # the rest of the sound is still listened to
                    self.send_error(error)

    async def _on_detection(self, found: Detection) -> None:
        detection = self._options.detection
        assert detection
        item_id, start_ms = self._speech_item_id, found.start // SAMPLES_PER_MS
        if isinstance(found, SpeechStarted):
            self.send("input_audio_buffer.speech_started", item_id=item_id, audio_start_ms=start_ms)
            if detection.interrupt_response:
                self._replies.interrupt()
            return
        place = {"item_id": item_id, "audio_end_ms": found.end // SAMPLES_PER_MS}
        if isinstance(found, TimedOut):
            self.send("input_audio_buffer.timeout_triggered", **place, audio_start_ms=start_ms)
        else:
            self.send("input_audio_buffer.speech_stopped", **place)
        await self._add_speech(self._input.take(found.start, found.end))
        if detection.create_response:
            request = ResponseRequest(self._options.reply, self._options.truncates)
            self._replies.start_when_free(request)

    async def _commit(self, _event: Fields) -> None:
        if not len(samples := self._input.take_all()):
            raise RefusedError(
                "The input audio buffer is empty.",
                "Append sound before a commit. With turn detection, the server commits by itself.",
                reason=Reason.INPUT_AUDIO_BUFFER_COMMIT_EMPTY,
            )
        await self._add_speech(samples)

    def _clear(self, _event: Fields) -> None:
        self._input.take_all()
        self._speech_item_id = new_id("item")
        self.send("input_audio_buffer.cleared")

    async def _add_speech(self, samples: Samples) -> None:
        item_id, self._speech_item_id = self._speech_item_id, new_id("item")
        cut = partial(audio_parts, samples)
        clips = await self.visit.decode(cut) if len(samples) > SAFE_CLIP_SAMPLES else cut()
        item = Item(item_id, "user", [Content("input_audio", tuple(clips))])
        self._items.add(item)  # its memory was granted in the buffer
        previous = self._items.previous_id(item)
        self.send("input_audio_buffer.committed", item_id=item_id, previous_item_id=previous)
        self._announce(item)

    def _announce(self, item: Item, **extras: object) -> None:
        self._items.announce(item, "added", "done", **extras)
        if question := self._options.question:
            question = question.or_in(self.visit.gateway.settings.transcription_language)
            self._transcripts.want(item, question, is_caption=self._options.only_transcribes)

    async def _create_item(self, event: Fields) -> None:
        self._check_converses(event)
        event.require("item")
        fields = event.child("item")
        item = await ItemReader(self.visit, self._options.format).read(fields)
        if self._items.find(item.id) or item.id == self._speech_item_id:
            raise fields.refuse("id", "is that of another item.")
        if item.kind == "system":
            with naming("item"):
                await self._check_system_with(item)
        index = None
        if (previous := event.text("previous_item_id")) == "root":
            index = 0
        elif previous:
            index = self._items.index(self._find(event, "previous_item_id")) + 1
        with naming("item"):
            self._memory.add(item, index)
        self._announce(item, **unless_empty(ignored=ignored_names(event)))

    async def _check_system_with(self, item: Item) -> None:
        """A token takes at least a byte, so the whole prompt is seldom counted again."""
        self._system_room -= len(item.text.encode()) + 1
        if self._system_room < 0:
            capabilities = self.gateway.pool.capabilities
            system = system_text(self._options.reply.instructions, [*self._items.items, item])
            await asyncio.to_thread(check_system, system, "turn_based", capabilities)
            vocabulary = capabilities.vocabulary
            tokens = await asyncio.to_thread(lambda: vocabulary.count(vocabulary.escape(system)))
            self._system_room = capabilities.context - reserve_for(1) - tokens

    async def _retrieve_item(self, event: Fields) -> None:
        item = self._find(event, "item_id", Reason.ITEM_RETRIEVE_INVALID_ITEM_ID)
        copy = replace(item, content=list(map(replace, item.content)))  # it may change meanwhile
        described = await asyncio.to_thread(describe_with_sound, copy, self._options.format)
        self.send("conversation.item.retrieved", item=described)

    def _truncate_item(self, event: Fields) -> None:
        item = self._find(event, "item_id")
        if item.kind != "assistant":
            raise event.refuse("item_id", "must name a message of the assistant.")
        event.integer("content_index", 0, 0)
        if (played_ms := event.number("audio_end_ms", 0)) is None:
            raise event.refuse("audio_end_ms", "is missing.")
        self._stop_writing(item)
        end_ms = item.truncate(played_ms)
        self._items.note_change(item)
        self.send(
            "conversation.item.truncated", item_id=item.id, content_index=0, audio_end_ms=end_ms
        )

    def _delete_item(self, event: Fields) -> None:
        item = self._find(event, "item_id")
        self._stop_writing(item)
        self._items.delete(item)
        self.send("conversation.item.deleted", item_id=item.id)

    def _stop_writing(self, item: Item) -> None:
        """Nobody will hear the rest of a reply that is truncated or deleted."""
        if (response := self._replies.current) and response.is_writing(item):
            response.cancel("client_cancelled")

    def _find(self, fields: Fields, key: str, reason: Reason = Reason.ITEM_NOT_FOUND) -> Item:
        item_id = short_text(fields, key)
        if not (item := self._items.find(item_id)):
            problem = f"is {item_id!r}, which is not in the conversation."
            raise fields.refuse(key, problem, reason=reason)
        return item

    async def _create_response(self, event: Fields) -> None:
        self._check_converses(event)
        fields = event.child("response")
        options, left_out = await read_reply(self.visit, fields, self._options.reply)
        is_kept = fields.choice("conversation", ("auto", "none"), "auto") == "auto"
        metadata, truncates = read_metadata(fields), self._options.truncates
        items = await self._read_input(fields) if "input" in fields else None
        size = sum(item.size for item in items or () if self._items.find(item.id) is not item)
        size += options.tool_bytes if "tools" in fields else 0
        self._replies.check_free(is_kept=is_kept)
        self._memory.reserve(size)
        ignored = ignored_names(event, *left_out)
        self._replies.start(
            ResponseRequest(options, truncates, is_kept, items, metadata, ignored, size)
        )

    async def _read_input(self, response: Fields) -> list[Item]:
        reader, items = ItemReader(self.visit, self._options.format), dict[Item, None]()
        for entry in response.children("input", most=MOST_ITEMS):
            await asyncio.sleep(0)  # thousands of items must not hold up other clients
            if entry.text("type") != "item_reference":
                items[await reader.read(entry)] = None
            elif (item := self._find(entry, "id")) in items:
                raise entry.refuse("id", "names an item twice.")
            else:
                items[item] = None
        return list(items)

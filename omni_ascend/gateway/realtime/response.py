"""One response: its turn, and the events that carry the reply."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import pairwise

from omni_ascend.errors import EngineError
from omni_ascend.gateway.answering.turns import answer, prepare
from omni_ascend.gateway.openai.speech_encoder import Tempo
from omni_ascend.gateway.parsing.options import unless_empty
from omni_ascend.gateway.realtime.conversation import AnnouncedItems
from omni_ascend.gateway.realtime.item_fields import describe
from omni_ascend.gateway.realtime.items import Content, Item, messages_of, system_text
from omni_ascend.gateway.realtime.options import ReplyOptions
from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.voice_sessions.audio_formats import AudioOutput
from omni_ascend.gateway.voice_sessions.events import VoiceSession, error_details, new_id
from omni_ascend.protocol.events import AudioDelta, Done, TextDelta
from omni_ascend.protocol.history import starts_of, without_oldest
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.turn import Notice, Text, Turn
from omni_ascend.protocol.wire import Json, encode, write_notices
from omni_ascend.reasons import Reason
from omni_ascend.speech.playback import SpokenReply
from omni_ascend.speech.prompts import with_cue_to_speak

# Sending the same items again, with more after them, would fail in the same way.
_ITEMS_AT_FAULT = (Reason.CONTEXT_EXCEEDED, Reason.INPUT_CRASHES_ENGINE, Reason.PREFILL_FAILED)
# Players wait for a few deltas before they start, so each is from once to twice this long.
_DELTA_MS = 100


@dataclass(frozen=True)
class ResponseRequest:
    options: ReplyOptions
    # Whether old turns give way.
    truncates: bool = True
    # False if the reply stays out of the conversation.
    is_kept: bool = True
    # What the model reads in place of the conversation.
    input: Sequence[Item] | None = None
    metadata: Json | None = None
    ignored: list[str] = field(default_factory=list)
    # The bytes of its own input and tools.
    size: int = 0


class Response:
    """Starts at once. It ends with exactly one `response.done`, and then calls `on_done`."""

    def __init__(
        self,
        session: VoiceSession,
        request: ResponseRequest,
        conversation: AnnouncedItems,
        on_done: Callable[["Response"], None],
    ) -> None:
        self.id = new_id("resp")
        self.request = request
        self.audio_ms = 0.0
        self._visit = session.visit
        self._conversation = conversation
        self._send = session.send
        self._on_done = on_done
        self._options = options = request.options
        # The reply goes after these, whatever is added while it waits.
        self._earlier = conversation.ask() if request.is_kept else list(conversation.items)
        self._asked = self._earlier if request.input is None else request.input
        self._owns_history = request.is_kept and request.input is None
        self._output: list[Item] = []
        self._message: Item | None = None
        self._text = ""
        self._kind = "audio" if options.speak else "text"
        self._sound = AudioOutput(options.format)
        self._unsent, self._sent = b"", bytearray()
        self._tempo = Tempo(options.speed) if options.speak and options.speed != 1 else None
        self._warnings: list[Notice] = []
        extras = unless_empty(ignored=request.ignored)
        self._send("response.created", response=self._describe("in_progress"), **extras)
        self.task = asyncio.create_task(self._run())

    def cancel(self, reason: str | None) -> None:
        self.task.cancel()
        self._finish("cancelled", {"reason": reason})

    def is_writing(self, item: Item) -> bool:
        return item is self._message

    async def _run(self) -> None:
        try:
            done = await self._relay(await self._prepare())
        except Exception as failure:
            error = named(failure)
            if error.reason in _ITEMS_AT_FAULT and self._owns_history:
                self._conversation.note_refusal(self._asked)
            self._finish("failed", {"error": error_details(error)})
        else:
            self._warnings += done.warnings
            if loop := done.degeneration:
                error = EngineError(loop.message, reason=loop.reason)
                self._finish("failed", {"error": error_details(error)}, done)
            elif done.finish_reason == "length":
                self._finish("incomplete", {"reason": "max_output_tokens"}, done)
            else:
                self._finish("completed", None, done)

    async def _prepare(self) -> Prepared:
        options = self._options
        asked = [replace(item) for item in self._asked]  # the session goes on editing its own
        turn = Turn(
            await asyncio.to_thread(messages_of, asked),
            system_text(options.instructions, asked),
            max_tokens=options.max_tokens,
            speak=options.speak,
            voice=options.voice,
        )
        turn = with_cue_to_speak(turn)
        prepared = await prepare(
            self._visit, turn, options.rules, fit_history=self.request.truncates
        )
        if (lost := prepared.trimmed.exchanges) and not self._owns_history:
            self._note_losses({"exchanges": lost})
        elif lost:
            # After each cut the engine must read everything again, so make room for several turns.
            lost += (len(starts_of(prepared.turn)) - 1) // 3
            self._conversation.forget_exchanges(lost)
            shorter = await asyncio.to_thread(without_oldest, turn, lost)
            prepared = await prepare(self._visit, shorter, options.rules)
        if self.request.is_kept:
            self._note_losses(self._conversation.take_losses())
        return prepared

    def _note_losses(self, losses: dict[str, int]) -> None:
        for what, count in losses.items():
            message = f"Earlier {what} were left out: {count}."
            self._warnings.append(Notice(Reason.HISTORY_TRIMMED, message))

    async def _relay(self, prepared: Prepared) -> Done:
        async with aclosing(answer(self._visit, prepared, is_counted=True)) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    self._send_text(event.text)
                elif isinstance(event, AudioDelta):
                    pcm = self._tempo.change(event.pcm) if self._tempo else event.pcm
                    self._send_audio(self._sound.feed(pcm))
                elif isinstance(event, ToolCall):
                    self._send_call(event)
        assert isinstance(event, Done)
        return event

    def _send_text(self, text: str) -> None:
        place = self._open_message()
        self._text += text
        name = "output_audio_transcript" if self._kind == "audio" else "output_text"
        self._send(f"response.{name}.delta", **place, delta=text)

    def _send_audio(self, data: bytes, *, last: bool = False) -> None:
        form, data = self._options.format, self._unsent + data
        size = form.size(_DELTA_MS)
        if len(data) < (1 if last else size):
            self._unsent = data
            return
        self._unsent, place = b"", self._open_message()
        self._sent += data
        self.audio_ms += 1000 * form.seconds(len(data))
        starts = range(0, max(len(data) - size, 0) + 1, size)  # the last takes what is left over
        for start, end in pairwise([*starts, len(data)]):
            self._send("response.output_audio.delta", **place, delta=encode(data[start:end]))

    def _send_call(self, call: ToolCall) -> None:
        self._close_message(whole=True)
        item = Item(new_id("item"), "function_call", call_id=call.id, name=call.name)
        place = self._open(item) | {"item_id": item.id, "call_id": call.id}
        self._send("response.function_call_arguments.delta", **place, delta=call.arguments)
        self._send(
            "response.function_call_arguments.done",
            **place,
            name=call.name,
            arguments=call.arguments,
        )
        self._close(item, Content("arguments", (Text(call.arguments),)), "completed")

    def _open_message(self) -> Json:
        """The fields that say where a delta belongs."""
        if is_new := not self._message:
            self._message = Item(new_id("item"), "assistant")
            self._open(self._message)
        assert self._message
        place = self._place(self._message) | {"item_id": self._message.id, "content_index": 0}
        if is_new:
            self._send("response.content_part.added", **place, part=self._part())
        return place

    def _close_message(self, *, whole: bool, status: str = "completed") -> None:
        if not (item := self._message):
            return
        if whole and (self.audio_ms or self._unsent):
            rest = self._tempo.change(None) if self._tempo else b""
            self._send_audio(self._sound.feed(rest) + self._sound.finish(), last=True)
        place = self._open_message()
        if self._kind == "audio":
            self._send("response.output_audio.done", **place)
            self._send("response.output_audio_transcript.done", **place, transcript=self._text)
            item.spoken = SpokenReply(self._text, self.audio_ms, whole, self._options.speed)
            item.spoken_format = self._options.format
        else:
            self._send("response.output_text.done", **place, text=self._text)
        self._send("response.content_part.done", **place, part=self._part())
        content = Content(f"output_{self._kind}", (Text(self._text),), recording=bytes(self._sent))
        self._close(item, content, status)
        self._message = None

    def _part(self) -> Json:
        return {"type": self._kind, "transcript" if self._kind == "audio" else "text": self._text}

    def _place(self, item: Item) -> Json:
        return {"response_id": self.id, "output_index": self._output.index(item)}

    def _open(self, item: Item) -> Json:
        item.status = "in_progress"
        self._output.append(item)
        self._send("response.output_item.added", **self._place(item), item=describe(item))
        if self.request.is_kept:
            place = self._conversation.place_after([*self._earlier, *self._output])
            self._conversation.add(item, place)
            self._conversation.announce(item, "added")
        return self._place(item)

    def _close(self, item: Item, content: Content, status: str) -> None:
        item.content, item.status = [content], status
        self._conversation.note_change(item)
        self._send("response.output_item.done", **self._place(item), item=describe(item))
        self._conversation.announce(item, "done")

    def _finish(self, status: str, details: Json | None, done: Done | None = None) -> None:
        cut = None if done else self._message
        item_status = "completed" if status == "completed" else "incomplete"
        self._close_message(whole=bool(done), status=item_status)
        response = self._describe(status) | {"usage": _usage(done or Done(""))}
        if details:
            response["status_details"] = {"type": status, **details}
        extras = unless_empty(warnings=write_notices(self._warnings))
        self._send("response.done", response=response, **extras)
        if cut:  # text that was never spoken was not heard, even if no `truncate` follows
            cut.truncate(self.audio_ms)
            self._conversation.note_change(cut)
        self._on_done(self)

    def _describe(self, status: str) -> Json:
        return {
            "id": self.id,
            "object": "realtime.response",
            "status": status,
            "status_details": None,
            "output": [describe(item) for item in self._output],
            "conversation_id": self._conversation.id if self.request.is_kept else None,
            "metadata": self.request.metadata,
            "usage": None,
            **self._options.describe(),
        }


def _usage(done: Done) -> Json:
    return {
        "total_tokens": done.prompt_tokens + done.completion_tokens,
        "input_tokens": done.prompt_tokens,
        "output_tokens": done.completion_tokens,
        "input_token_details": {"cached_tokens": done.cached_tokens},
        "output_token_details": {"text_tokens": done.completion_tokens},
    }

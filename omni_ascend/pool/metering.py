"""Count an engine's work where it is done, so that a caller who hangs up is counted too."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from omni_ascend.pool.observer import Observer
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, TextDelta, ThoughtDelta
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.prompt import body_positions
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Clip
from omni_ascend.support.clock import loop_time
from omni_ascend.usage.tally import Tally


class Meter:
    """For one turn or call on one engine, from now on."""

    def __init__(self, observer: Observer, vocabulary: Vocabulary) -> None:
        self._observer = observer
        self._vocabulary = vocabulary
        # All three are since the last report.
        self._since = loop_time()
        self._text: list[str] = []
        self._speech_bytes = 0

    async def turn(
        self,
        prepared: Prepared,
        answer: Callable[[Emit, asyncio.Event], Awaitable[Done | None]],
        emit: Emit,
        leave: asyncio.Event,
    ) -> Done | None:
        """One that fails before any output costs its caller nothing but the seconds."""
        self._observer.admit()
        # Earlier messages were counted as sound when they were new.
        asked = [part for message in prepared.turn.messages[-1:] for part in message.parts]
        heard = sum(part.seconds for part in asked if isinstance(part, Clip))
        tally = Tally(1, prepared.prompt_tokens, audio_in_seconds=heard)
        try:
            if done := await answer(self._watching(emit), leave):
                self._text.clear()  # the reply's own counts are those that its caller sees
                tally = Tally(1, done.prompt_tokens, done.completion_tokens, heard)
            return done
        except Exception:
            if not self._text and not self._speech_bytes:
                tally = Tally()
            raise
        finally:
            self._report(tally)

    async def call(
        self,
        call: Call,
        hold: Callable[
            [Callable[[], Awaitable[Chunk]], Emit, asyncio.Event], Awaitable[Exception | None]
        ],
        next_chunk: Callable[[], Awaitable[Chunk]],
        emit: Emit,
        leave: asyncio.Event,
    ) -> Exception | None:
        """A call is one turn. It can last an hour, so each chunk is admitted and counted."""

        async def counted_chunk() -> Chunk:
            chunk = await next_chunk()
            self._observer.admit()
            frames = [replace(chunk.frame, max_slices=chunk.max_slices)] if chunk.frame else []
            tokens = body_positions([chunk.audio, *frames], self._vocabulary)
            self._report(Tally(prompt_tokens=tokens, audio_in_seconds=chunk.audio.seconds))
            return chunk

        self._observer.admit()
        self._report(Tally(1, self._vocabulary.count_plain(call.system)))
        try:
            return await hold(counted_chunk, self._watching(emit), leave)
        finally:
            self._report(Tally())

    def _watching(self, emit: Emit) -> Emit:
        def relay(event: Event) -> None:
            if isinstance(event, TextDelta | ThoughtDelta):
                self._text.append(event.text)
            elif isinstance(event, AudioDelta):
                self._speech_bytes += len(event.pcm)
            emit(event)

        return relay

    def _report(self, tally: Tally) -> None:
        now = loop_time()
        output = Tally(
            completion_tokens=self._vocabulary.count_plain("".join(self._text)),
            audio_out_seconds=self._speech_bytes / SAMPLE_BYTES / OUTPUT_RATE,
            engine_seconds=now - self._since,
        )
        self._since, self._text, self._speech_bytes = now, [], 0
        self._observer.used(tally + output)

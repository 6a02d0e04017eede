"""Carry a Live session's sound to an engine in full duplex, and the model's speech back."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from omni_ascend.errors import EngineError, OmniError
from omni_ascend.gateway.answering.calls import converse
from omni_ascend.gateway.live.options import LiveOptions
from omni_ascend.gateway.voice_sessions.audio_formats import AudioOutput
from omni_ascend.gateway.voice_sessions.events import VoiceSession
from omni_ascend.media.pauses import is_silent
from omni_ascend.media.vad import VoiceDetector, speech_spans
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol import wire
from omni_ascend.protocol.duplex import Chunk
from omni_ascend.protocol.events import AudioDelta, Event, Metrics, TextDelta
from omni_ascend.protocol.turn import Clip
from omni_ascend.reasons import Reason
from omni_ascend.speech.call_audio import FRAME_SECONDS, Chunker, Playout
from omni_ascend.speech.turn_taking import TurnTaking

# The client has this much in hand, against jitter. It is all that an interruption cannot stop.
_LEAD_SECONDS = 0.2
# Input that is sent faster than real time waits for its speech to be played.
_MOST_UNPLAYED_SECONDS = 10
# A model that has listened to this much silence is not about to answer.
_KEPT_SILENCE_SECONDS = 3
_USAGE_EVERY_SECONDS = 10
# A call is given up at its third failure, unless the engine has served this long in between.
_MOST_FAILURES = 3
_RECOVERED_SECONDS = 60


class LiveCall:
    def __init__(self, session: VoiceSession, options: LiveOptions) -> None:
        self._session = session
        self.options = options
        self.input = Chunker()
        # What the model has heard, in all.
        self.seconds = 0
        # None while the call waits for an engine.
        self.open_since: float | None = None
        self._playout = Playout()
        self._turns = TurnTaking()
        self._late_silent_seconds = 0
        self._detector: VoiceDetector | None = None
        self._input_changed = asyncio.Event()
        self._began = asyncio.Event()

    def hear(self, pcm: bytes) -> None:
        self.input.add(time.monotonic(), pcm)
        self._input_changed.set()

    async def converse(self, lease: Lease, on_start: Callable[[], None]) -> None:
        """Until cancelled. An engine's failure costs the reply and what the model remembers."""
        opened, failures = partial(self._opened, on_start), 0
        while True:
            try:
                await converse(
                    self._session.visit,
                    lease,
                    self.options.call,
                    opened,
                    self._next_chunk,
                    self._relay,
                )
            except EngineError as error:
                failures = 1 if self._turns.sent >= _RECOVERED_SECONDS else failures + 1
                if failures == _MOST_FAILURES or error.reason == Reason.CRASH_LOOP:
                    raise
                self._failed(error)

    async def play(self) -> None:
        """In real time, silence included: clients tell from the sound when a reply has ended."""
        await self._began.wait()
        output, start = AudioOutput(self.options.format), time.monotonic() - _LEAD_SECONDS
        while True:
            await asyncio.sleep(start + self._playout.position - time.monotonic())
            self._send_due_text()
            if sound := output.feed(self._playout.next_frame(speaking=self._turns.speaking)):
                self._session.send("session.output_audio.delta", delta=wire.encode(sound))
            if gap := self._playout.gap_to_tell():
                self.inform(
                    Reason.BEHIND_REAL_TIME,
                    f"Speech is made slower than it plays: this reply has had {gap:.0f} s of gaps.",
                )

    def inform(self, reason: Reason, message: str) -> None:
        self._session.send("info", code=reason, message=message)

    def _send_due_text(self) -> None:
        if text := self._playout.next_text():
            start = round(1000 * self._playout.position)
            end = start + round(1000 * FRAME_SECONDS)
            self._session.send(
                "session.output_transcript.delta", delta=text, start_ms=start, end_ms=end
            )

    def _opened(self, on_start: Callable[[], None], _: Metrics) -> None:
        self.open_since = time.monotonic()
        if not self._began.is_set():
            on_start()
            self._began.set()
            return
        # Were it heard now, every answer would come late by the length of a reload.
        lost = self.input.seconds
        self.input.clear()
        self.inform(
            Reason.CALL_RESTARTED,
            "The call goes on, but the model has forgotten all since session.start, "
            f"and has not heard the last {lost:.0f} s.",
        )

    def _failed(self, error: OmniError) -> None:
        self.open_since, self._turns = None, TurnTaking()
        self._playout.clear()
        # Before the start, clients take any error for final.
        if self._began.is_set():
            self._session.send_error(error)

    async def _next_chunk(self) -> Chunk:
        while self._playout.unplayed_seconds > _MOST_UNPLAYED_SECONDS:
            await asyncio.sleep(FRAME_SECONDS)
        clip = await self._next_worth_hearing()
        voiced = await self._session.gateway.decode_for_call(partial(self._has_speech, clip))
        for lag in self._turns.send(
            self._playout.position, voiced=voiced, late_by=self.input.seconds
        ):
            self.inform(
                Reason.BEHIND_REAL_TIME,
                f"The model is {lag.seconds:.0f} s behind the input, so its speech comes late.",
            )
        self.seconds += 1
        if self.seconds % _USAGE_EVERY_SECONDS == 0:
            self._session.send("session.usage.updated", usage={"seconds": self.seconds})
        return Chunk(clip)

    async def _next_worth_hearing(self) -> Clip:
        """LiveKit sends all that it recorded during a queue or a reload, mostly silence."""
        skipped = 0
        while True:
            clip = await self._next_second()
            is_spare = await self._is_late_silence(clip)
            self._late_silent_seconds = self._late_silent_seconds + 1 if is_spare else 0
            if self._late_silent_seconds <= _KEPT_SILENCE_SECONDS:
                break
            skipped += 1
        if skipped:
            message = f"To catch up with the input, {skipped} s of silence were skipped."
            self.inform(Reason.BEHIND_REAL_TIME, message)
        return clip

    async def _is_late_silence(self, clip: Clip) -> bool:
        if self._turns.speaking or self.input.seconds < 1:
            return False
        check = partial(is_silent, np.frombuffer(clip.pcm, "<f4"))
        return await self._session.gateway.decode_for_call(check)

    async def _next_second(self) -> Clip:
        while not (clip := self.input.take(time.monotonic())):
            self._input_changed.clear()
            wait = self.input.silence_due - time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(None if math.isinf(wait) else wait):
                    await self._input_changed.wait()
        return clip

    def _has_speech(self, clip: Clip) -> bool:
        self._detector = self._detector or VoiceDetector()
        return bool(speech_spans(self._detector.feed(np.frombuffer(clip.pcm, "<f4"))))

    def _relay(self, event: Event) -> None:
        self._turns.receive(self._playout.position, event, self._turns.sent)
        if self._turns.interrupted:
            self._playout.clear()
        elif isinstance(event, AudioDelta):
            self._playout.add(event.pcm)
        elif isinstance(event, TextDelta) and event.text:
            self._playout.add_text(event.text)

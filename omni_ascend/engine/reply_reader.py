"""Read one reply from the engine up to its true end."""

import time
from contextlib import suppress

from omni_ascend.engine.link import RETRY_ADVICE, Socket, stalled
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.engine_files import PREFILL_ROUTE
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, TextDelta
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.session import ReplyProgress, without_carry_over
from omni_ascend.reasons import Reason
from omni_ascend.support.disk import lack_of_room

_FLAG_POLL_SECONDS = 0.02
# With no audio yet, there is no pace to judge by.
_FIRST_AUDIO_SECONDS = 10.0
_LATE_SPEECH_SECONDS = 60.0
# A sound engine may leave this much unspoken when the limit cuts a reply.
_UNSPOKEN_CHARACTERS = 100


class ReplyReader:
    """`step` until `complete`. The engine's own `response.done` may come earlier or later."""

    def __init__(self, socket: Socket, tracker: ReplyTracker, emit: Emit, scratch: Scratch) -> None:
        self._link = socket.link
        self._socket = socket
        self._emit = emit
        self._scratch = scratch
        self.tracker = tracker
        self.progress = ReplyProgress(time.monotonic())
        self._stopped = False

    @property
    def complete(self) -> bool:
        return self.progress.done is not None or (self.progress.started and self.tracker.cut)

    @property
    def whole(self) -> bool:
        """Whether the session holds just what the caller got, so that a turn can follow in it."""
        return not self.tracker.cut

    async def step(self) -> None:
        if message := await self._socket.poll(self._link.stall_timeout):
            self._take(wire.read_event(message))
        else:
            await self._end_silence()

    async def settle(self) -> Done:
        """Wait until the engine, too, considers the turn over."""
        while self.progress.done is None:
            self.progress.note(wire.read_event(await self._socket.receive()), time.monotonic())
        return self.progress.done

    async def catch_up(self) -> None:
        """Note what the engine has sent since the reply was complete, without waiting."""
        while message := await self._socket.poll(0):
            self.progress.note(wire.read_event(message), time.monotonic())

    async def stop(self) -> None:
        """End the session while the engine may still be generating."""
        if not self._stopped:
            self._stopped = True
            await self._socket.interrupt()

    def _take(self, event: Event | None) -> None:
        if event is None:
            return
        self.progress.note(event, time.monotonic())
        self.tracker.observe(event.metrics)
        if isinstance(event, TextDelta):
            if text := self.tracker.take(event.text):
                self._emit(TextDelta(text, event.metrics))
        elif not isinstance(event, Done):
            self._emit(event)

    async def _end_silence(self) -> None:
        """A flood of blank lines sends nothing and ignores the limit. Unlike a hang, it stops."""
        seconds = self._link.stall_timeout
        with suppress(EngineError):
            await self.stop()
            self.progress.started = True
            self.tracker.end_as_degenerate(
                phrase(
                    "the model sent nothing for {seconds:g} s (--stall-timeout), as happens "
                    "in a flood of blank lines",
                    seconds=seconds,
                )
            )
            return
        raise stalled(seconds)


class SpeechReader(ReplyReader):
    _given_up = False

    @property
    def complete(self) -> bool:
        if self.tracker.degenerate:
            return True
        if self.progress.expected_pieces is None:
            return self._given_up
        return self.progress.speech_complete

    @property
    def whole(self) -> bool:
        # The unspoken rest would join the session's next reply.
        return super().whole and not self._given_up

    async def step(self) -> None:
        progress = self.progress
        if message := await self._socket.poll(_FLAG_POLL_SECONDS):
            event = wire.read_event(message)
            if isinstance(event, AudioDelta) and not progress.audio_pieces:
                event = without_carry_over(event)
            self._take(event)
        else:
            await self._judge_silence(time.monotonic() - progress.last_event)
        if progress.expected_pieces is None:
            progress.expected_pieces = self._scratch.finished_speech(self._socket.session_id)
        if self.tracker.degenerate:
            self.tracker.note_unspoken("the reply was ended early")
        elif self.complete and not progress.audio_pieces and self.tracker.speakable:
            self._scratch.require_room()
            if not self._is_cut_before_speech:
                cause = "The engine made no speech."
                raise EngineError(cause, RETRY_ADVICE, reason=Reason.NO_SPEECH)

    @property
    def _is_cut_before_speech(self) -> bool:
        is_short = len(self.tracker.text) <= _UNSPOKEN_CHARACTERS
        return self.tracker.cut and is_short and not self.progress.audio_pieces

    async def stop(self) -> None:
        for step in () if self._stopped else self.progress.stopping_steps():
            if isinstance(step, dict):
                await self._link.post(PREFILL_ROUTE, step)
            elif message := await self._socket.poll(step):
                self.progress.note(wire.read_event(message), time.monotonic())
        await super().stop()

    async def _judge_silence(self, quiet: float) -> None:
        tracker, progress = self.tracker, self.progress
        if not progress.done:
            if quiet > self._link.stall_timeout:
                await self._end_silence()
        elif progress.expected_pieces is None and (tracker.near_limit or not tracker.text):
            # Speech that the limit cut never gets its flag.
            awaits_audio = tracker.text and not progress.audio_pieces
            if quiet > max(progress.rest_seconds, _FIRST_AUDIO_SECONDS if awaits_audio else 0):
                self._given_up = True
                if tracker.near_limit:
                    tracker.cut = True
                    tracker.note_unspoken(
                        "the reply reached its limit before a word was spoken; allow it more tokens"
                        if self._is_cut_before_speech
                        else "the reply reached its limit, which cuts the last words"
                    )
        elif quiet > progress.rest_seconds and (full := lack_of_room(self._scratch.folder)):
            self._given_up, progress.expected_pieces = True, None
            tracker.note_unspoken(f"its end cannot be confirmed. {full.cause.removesuffix('.')}")
        elif quiet > min(self._link.stall_timeout, _LATE_SPEECH_SECONDS):
            raise EngineError(
                "The engine did not finish speaking its reply.",
                RETRY_ADVICE,
                reason=Reason.SPEECH_INCOMPLETE,
            )

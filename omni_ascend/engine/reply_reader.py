"""Read one reply from the engine up to its true end."""

import time
from contextlib import suppress

from omni_ascend.engine.carry_over import without_carry_over
from omni_ascend.engine.link import RETRY_ADVICE, Link, Socket, stalled
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, TextDelta
from omni_ascend.protocol.prefill import EMPTY_SPEECH_QUEUE, PREFILL_ROUTE
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.reasons import Reason

_FLAG_POLL_SECONDS = 0.02
_LEAST_QUIET_SECONDS = 1.0
_LATE_SPEECH_SECONDS = 60.0


class ReplyReader:
    """`step` until `complete`. The engine's own `response.done` may come earlier or later."""

    def __init__(self, link: Link, socket: Socket, tracker: ReplyTracker, emit: Emit) -> None:
        self._link = link
        self._socket = socket
        self._emit = emit
        self.tracker = tracker
        self.engine_done: Done | None = None
        self.started = False
        self.stopped = False

    @property
    def complete(self) -> bool:
        return self.engine_done is not None or (self.started and self.tracker.cut)

    @property
    def whole(self) -> bool:
        """Whether the session holds just what the caller got, so that a turn can follow in it."""
        return not self.tracker.cut

    async def step(self) -> None:
        if message := await self._socket.poll(self._link.patience):
            self._take(wire.read_event(message))
        else:
            await self._end_silence()

    async def settle(self) -> Done:
        """Wait until the engine, too, considers the turn over."""
        while self.engine_done is None:
            event = wire.read_event(await self._socket.receive())
            if isinstance(event, Done):
                self.engine_done = event
        return self.engine_done

    async def stop(self) -> None:
        """End the session while the engine may still be generating."""
        if not self.stopped:
            self.stopped = True
            await self._socket.interrupt()

    def _take(self, event: Event | None) -> None:
        if event is None:
            return
        self.started = True
        self.tracker.observe(event.metrics)
        if isinstance(event, Done):
            self.engine_done = event
        elif not isinstance(event, TextDelta):
            self._emit(event)
        elif text := self.tracker.take(event.text):
            self._emit(TextDelta(text, event.metrics))

    async def _end_silence(self) -> None:
        """A flood of blank lines sends nothing and ignores the limit. Unlike a hang, it stops."""
        patience = self._link.patience
        with suppress(EngineError):
            await self.stop()
            self.started = True
            self.tracker.end_as_degenerate(
                f"the model sent nothing for {patience:g} s (--stall-timeout), as happens in a "
                "flood of blank lines"
            )
            return
        raise stalled(patience)


class SpeechReader(ReplyReader):
    """The engine says `done` 3 s after its queues empty, with or without the last audio."""

    def __init__(
        self, link: Link, socket: Socket, tracker: ReplyTracker, emit: Emit, scratch: Scratch
    ) -> None:
        super().__init__(link, socket, tracker, emit)
        self._scratch = scratch
        self._expected: int | None = None
        self._received = 0
        self._last_event = self._last_output = time.monotonic()
        self._longest_gap = 0.0
        self._given_up = False

    @property
    def complete(self) -> bool:
        if self.tracker.degenerate:
            return True
        if self._expected is None:
            return self._given_up
        return self._received >= self._expected if self._expected else self.engine_done is not None

    @property
    def whole(self) -> bool:
        # The unspoken rest would join the session's next reply.
        return super().whole and not self._given_up

    async def step(self) -> None:
        message = await self._socket.poll(_FLAG_POLL_SECONDS)
        now = time.monotonic()
        if message:
            event = wire.read_event(message)
            if isinstance(event, AudioDelta) and not self._received:
                event = without_carry_over(event)
            if isinstance(event, AudioDelta) or (self.started and isinstance(event, TextDelta)):
                self._longest_gap = max(self._longest_gap, now - self._last_output)
            self._take(event)
            self._last_event = now
            if isinstance(event, AudioDelta):
                self._received += 1
            if not isinstance(event, Done):
                self._last_output = now
        else:
            await self._judge_silence(now - self._last_event)
        if self._expected is None:
            self._expected = self._scratch.finished_speech(self._socket.session_id)
        if self.tracker.degenerate:
            self.tracker.note_unspoken("the reply was ended early")
        elif self.complete and not self._received and any(map(str.isalnum, self.tracker.text)):
            self._scratch.require_room()
            raise EngineError("The engine made no speech.", RETRY_ADVICE, reason=Reason.NO_SPEECH)

    async def stop(self) -> None:
        """A close while text waits in the full speech queue hangs the engine for good.

        Emptying that queue does not wake the waiting writer, so text and speech come to rest.
        The close then wakes it with room for its last piece. A writer that is never caught waiting
        is left to finish.
        """
        while not self.stopped and not self.engine_done and self._expected is None:
            await self._link.post(PREFILL_ROUTE, EMPTY_SPEECH_QUEUE)
            self._skip_waiting_output()
            if await self._comes_to_rest():
                break
        await super().stop()

    async def _comes_to_rest(self) -> bool:
        """Speech must end too: a busy vocoder can swallow the signal that stops the text."""
        while not self.engine_done and (message := await self._socket.poll(self._rest_seconds)):
            event = wire.read_event(message)
            if isinstance(event, TextDelta):
                return False
            if isinstance(event, Done):
                self.engine_done = event
        return True

    def _skip_waiting_output(self) -> None:
        for message in self._socket.take_waiting():
            if isinstance(event := wire.read_event(message), Done):
                self.engine_done = event

    async def _judge_silence(self, quiet: float) -> None:
        tracker = self.tracker
        if not self.engine_done:
            if quiet > self._link.patience:
                await self._end_silence()
        elif self._expected is None and (tracker.near_limit or not tracker.text):
            # Speech that the limit cut never gets its flag.
            if quiet > max(self._rest_seconds, self._first_audio_wait):
                self._given_up = True
                if tracker.near_limit:
                    tracker.cut = True
                    tracker.note_unspoken("the reply reached its limit, which cuts the last words")
        elif quiet > self._rest_seconds and (full := self._scratch.lack_of_room()):
            self._given_up, self._expected = True, None
            tracker.note_unspoken(f"its end cannot be confirmed. {full.cause.removesuffix('.')}")
        elif quiet > min(self._link.patience, _LATE_SPEECH_SECONDS):
            raise EngineError(
                "The engine did not finish speaking its reply.",
                RETRY_ADVICE,
                reason=Reason.SPEECH_INCOMPLETE,
            )

    @property
    def _rest_seconds(self) -> float:
        return max(_LEAST_QUIET_SECONDS, 2 * self._longest_gap)

    @property
    def _first_audio_wait(self) -> float:
        """With no audio yet, there is no pace to judge by."""
        return 10.0 if self.tracker.text and not self._received else 0.0

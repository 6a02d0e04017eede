"""Read one reply from the engine up to its true end."""

import time
from collections.abc import Callable

from omni_ascend.engine.carry_over import without_carry_over
from omni_ascend.engine.link import RETRY_ADVICE, Socket, stalled
from omni_ascend.errors import EngineError
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, TextDelta
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.quality import find_degeneration

_FLAG_POLL_SECONDS = 0.02
_LEAST_QUIET_SECONDS = 1.0
_LATE_SPEECH_SECONDS = 60.0


class ReplyReader:
    """`step` until `complete`. The engine's own `response.done` may come earlier or later."""

    def __init__(self, socket: Socket, tracker: ReplyTracker, emit: Emit, patience: float) -> None:
        self._socket = socket
        self._emit = emit
        self._patience = patience
        self.tracker = tracker
        self.engine_done: Done | None = None
        self.started = False

    @property
    def complete(self) -> bool:
        return self.engine_done is not None or (self.started and self.tracker.cut)

    async def step(self) -> None:
        self._take(wire.read_event(await self._socket.receive()))

    async def settle(self) -> Done:
        """Wait until the engine, too, considers the turn over."""
        while self.engine_done is None:
            event = wire.read_event(await self._socket.receive())
            if isinstance(event, Done):
                self.engine_done = event
        return self.engine_done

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
            check_language(self.tracker.text)
            self._emit(TextDelta(text, event.metrics))


class SpeechReader(ReplyReader):
    """The engine says `done` 3 s after its queues empty, with or without the last audio."""

    def __init__(
        self,
        socket: Socket,
        tracker: ReplyTracker,
        emit: Emit,
        patience: float,
        finished_speech: Callable[[], int | None],
    ) -> None:
        super().__init__(socket, tracker, emit, patience)
        self._finished_speech = finished_speech
        self._expected: int | None = None
        self._received = 0
        self._last_event = self._last_output = time.monotonic()
        self._longest_gap = 0.0
        self._given_up = False

    @property
    def complete(self) -> bool:
        if self._expected is None:
            return self._given_up
        return self._received >= self._expected if self._expected else self.engine_done is not None

    async def step(self) -> None:
        message = await self._socket.poll(_FLAG_POLL_SECONDS)
        now = time.monotonic()
        if message:
            event = wire.read_event(message)
            if isinstance(event, AudioDelta) and not self._received:
                event = without_carry_over(event)
            self._take(event)
            self._last_event = now
            if isinstance(event, AudioDelta):
                self._received += 1
                self._longest_gap = max(self._longest_gap, now - self._last_output)
            if not isinstance(event, Done):
                self._last_output = now
        else:
            self._judge_silence(now - self._last_event)
        if self._expected is None:
            self._expected = self._finished_speech()
        if self.complete and not self._received and any(map(str.isalnum, self.tracker.text)):
            raise EngineError("The engine made no speech.", RETRY_ADVICE, reason="no_speech")

    def _judge_silence(self, quiet: float) -> None:
        tracker = self.tracker
        unflagged = self._expected is None and (tracker.near_limit or not tracker.text.strip())
        if not self.engine_done:
            if quiet > self._patience:
                raise stalled(self._patience)
        elif unflagged:
            # Speech that the limit cut never gets its flag.
            if quiet > max(_LEAST_QUIET_SECONDS, 2 * self._longest_gap, self._first_audio_wait):
                self._given_up = True
                tracker.cut = tracker.near_limit
        elif quiet > min(self._patience, _LATE_SPEECH_SECONDS):
            raise EngineError(
                "The engine did not finish speaking its reply.",
                RETRY_ADVICE,
                reason="speech_incomplete",
            )

    @property
    def _first_audio_wait(self) -> float:
        """With no audio yet, there is no pace to judge by."""
        return 10.0 if self.tracker.text.strip() and not self._received else 0.0

    @property
    def whole(self) -> bool:
        """If not, the unspoken rest would join the session's next reply."""
        return not self._given_up


def check_language(text: str) -> None:
    if fault := find_degeneration(text):
        raise EngineError(
            f"The model's output degenerated into {fault}.",
            RETRY_ADVICE,
            reason="degenerate_output",
        )

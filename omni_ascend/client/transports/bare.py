"""A turn on an engine that no gateway guards, by recipe B."""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from omni_ascend.client.transports.connection import Connection, TurnedAwayError
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import BusyError, EngineError, OmniError, RefusedError
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.plan import TOKENS_PER_BATCH, Capabilities, Opening, Plan, plan_turn
from omni_ascend.protocol.prefill import (
    CONFIG_ROUTE,
    EMPTY_SPEECH_QUEUE,
    PREFILL_ROUTE,
    WAKE_SECONDS,
    warm_up_requests,
)
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.speech_files import ANY_ROUND, DONE_FLAG, PIECES, SESSIONS
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Picture, Turn
from omni_ascend.reasons import Reason

# It takes a moment to tidy up after its last client.
_BUSY_SECONDS = 3
_ANNOUNCE_LOADING_SECONDS = 2
_POLL_SECONDS = 0.05
_LEAST_QUIET_SECONDS = 6
_LEAST_REST_SECONDS = 1
# The speech model has a context of the same size, for the text and for each second of sound.
_SPEECH_POSITIONS_PER_BATCH = 11
_SPEECH_POSITIONS_PER_SECOND = 25


def _busy(server: Server) -> BusyError:
    return BusyError(
        f"The engine at {server.url} is busy with another session, and has no queue.",
        "Try again when that has ended, or run it under `omni-ascend serve`.",
    )


def bare_capabilities(server: Server) -> Capabilities:
    return Capabilities(Vocabulary(), server.bare_context)


def bare_tracker(plan: Plan) -> ReplyTracker:
    """Without the model's vocabulary, tokens cannot be counted, so the engine holds the limit."""
    return ReplyTracker(replace(plan, reply_limit=sys.maxsize), Vocabulary())


def answer(first: Connection, turn: Turn) -> Iterator[Event]:
    """`first` is connected, and has sent nothing yet."""
    plan = plan_turn(turn, bare_capabilities(first.server), "B")
    assert plan.opening
    with ExitStack() as stack:
        connection = _open(first, plan.opening, stack, speak=turn.speak)
        reply = BareReply(connection, plan, turn)
        try:
            yield from reply.events()
        finally:
            if turn.speak:
                reply.bring_speech_to_rest()
            connection.end_engine_session(interrupt=reply.generating)


def open_session(connection: Connection, init: wire.Json, stack: ExitStack) -> Connection:
    server, deadline = connection.server, time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.send(init)
            if not connection.readable(_ANNOUNCE_LOADING_SECONDS):
                server.on_wait("The engine is loading the model.")
            connection.session_id = connection.receive()["session_id"]
            return connection
        except TurnedAwayError:
            if time.monotonic() > deadline:
                raise _busy(server) from None
            time.sleep(4 * _POLL_SECONDS)
            connection = stack.enter_context(Connection(server))


def _open(first: Connection, opening: Opening, stack: ExitStack, *, speak: bool) -> Connection:
    server, use_tts = first.server, True
    fresh = not server.post_quickly(CONFIG_ROUTE, {})

    def session(connection: Connection | None = None, *, primed: bool = False) -> Connection:
        init = wire.opening_init(opening if primed else Opening(), use_tts=use_tts)
        return open_session(connection or stack.enter_context(Connection(server)), init, stack)

    try:
        connection = session(first)
    except EngineError as error:
        if speak or error.reason != Reason.OMNI_INIT_FAILED:
            raise
        use_tts = False  # it may only lack the speech files
        connection = session()
    # A new engine loses its first input, unless a prompt without a reply came before. Whether
    # one did cannot be asked.
    for request in warm_up_requests():
        server.post_quickly(PREFILL_ROUTE, request)
    time.sleep(WAKE_SECONDS * fresh)
    connection.end_engine_session()
    connection = session()
    if opening.primed_with:
        _send_unanswered(connection, wire.priming_input(opening.primed_with))
        connection.end_engine_session()
        connection = session(primed=True)
    return connection


def _send_unanswered(connection: Connection, message: wire.Json) -> Done:
    connection.send(message)
    while not isinstance(event := wire.read_event(connection.receive()), Done):
        pass
    return event


class BareReply:
    def __init__(self, connection: Connection, plan: Plan, turn: Turn) -> None:
        self._connection = connection
        self._plan = plan
        self._turn = turn
        self._tracker = bare_tracker(plan)
        self._batches = self._pieces = self._speech_bytes = 0
        self._last_output = time.monotonic()
        self._longest_gap = 0.0
        self.generating = False

    def events(self) -> Iterator[Event]:
        *unanswered, last = wire.planned_inputs(self._plan, self._turn)
        for message, parts in zip(unanswered, self._plan.inputs, strict=False):
            _check_seen(_send_unanswered(self._connection, message), parts)
        self._connection.send(last)
        tracker, speak = self._tracker, self._turn.speak
        while not isinstance(event := self._note(self._receive()), Done):
            if event:
                _check_seen(event, self._plan.inputs[-1] if isinstance(event, TextDelta) else ())
                tracker.observe(event.metrics)
                yield from self._passed_on(event)
            if tracker.degenerate:
                break
        else:
            tracker.observe(event.metrics)
        if self._batches >= math.ceil(self._plan.engine_limit / TOKENS_PER_BATCH):
            tracker.cut = True
        if speak:
            if not tracker.degenerate:
                yield from self._late_speech()
            self._judge_speech()
        yield replace(tracker.done(), prompt_tokens=0, completion_tokens=0)

    def bring_speech_to_rest(self) -> None:
        """A close while text waits in the full speech queue hangs the engine for good.

        So the queue is emptied until no more text follows, or the text has ended.
        """
        connection = self._connection
        with suppress(OmniError):
            while self.generating:
                connection.server.request(PREFILL_ROUTE, EMPTY_SPEECH_QUEUE)
                while self.generating and connection.readable(0):
                    self._note(connection.receive_frame())
                batches, rest = self._batches, max(_LEAST_REST_SECONDS, 2 * self._longest_gap)
                while self.generating and self._batches == batches:
                    if not connection.readable(rest):
                        return
                    self._note(connection.receive_frame())

    def _receive(self) -> wire.Json:
        try:
            return self._connection.receive()
        except EngineError as error:
            # A flood of blank lines sends nothing, and goes on until it is stopped.
            self.generating |= error.reason == Reason.TIMEOUT
            raise

    def _passed_on(self, event: Event) -> Iterator[Event]:
        if not isinstance(event, TextDelta):
            yield event
        elif text := self._tracker.take(event.text):
            yield replace(event, text=text)

    def _judge_speech(self) -> None:
        """Only the engine's log tells of a full speech context, so here it is reckoned."""
        tracker = self._tracker
        if tracker.text.strip() and not self._pieces and not tracker.degenerate:
            raise EngineError(
                "The engine sent no speech.",
                "Check its token2wav-gguf files.",
                reason=Reason.NO_SPEECH,
            )
        seconds = self._speech_bytes / (OUTPUT_RATE * SAMPLE_BYTES)
        positions = (
            seconds * _SPEECH_POSITIONS_PER_SECOND + self._batches * _SPEECH_POSITIONS_PER_BATCH
        )
        if tracker.cut:
            tracker.note_unspoken("the reply was ended early")
        elif positions >= self._connection.server.bare_context:
            tracker.note_unspoken("it needs more context than --bare-context says the engine has")

    def _note(self, message: wire.Json | None) -> Event | None:
        event = wire.read_event(message) if message else None
        if isinstance(event, AudioDelta):
            self._pieces += 1
            self._speech_bytes += len(event.pcm)
        if isinstance(event, AudioDelta) or (isinstance(event, TextDelta) and self._batches):
            self._longest_gap = max(self._longest_gap, time.monotonic() - self._last_output)
        if isinstance(event, TextDelta):
            self._batches += 1
            self.generating = True
        if isinstance(event, Done):
            self.generating = False
        elif event:
            self._last_output = time.monotonic()
        return event

    def _late_speech(self) -> Iterator[Event]:
        """`response.done` can precede the last audio. Without the engine's flag, wait for quiet."""
        folder = Path(tempfile.gettempdir(), SESSIONS, Path(self._connection.session_id).name)
        while True:
            flag = next(folder.glob(f"{ANY_ROUND}/{DONE_FLAG}"), None)
            if flag and self._pieces >= len(list(flag.parent.glob(PIECES))):
                return
            if self._connection.readable(_POLL_SECONDS):
                if event := self._note(self._connection.receive_frame()):
                    yield event
                continue
            patience = max(_LEAST_QUIET_SECONDS, 3 * self._longest_gap) * (1 if self._pieces else 3)
            if time.monotonic() - self._last_output > patience:
                return


def _check_seen(event: Event, parts: tuple[object, ...]) -> None:
    if any(isinstance(part, Picture) for part in parts) and not event.metrics.get("vision_tokens"):
        raise RefusedError(
            "The engine ignored the picture.",
            "Check its vision file.",
            reason=Reason.VISION_UNAVAILABLE,
        )

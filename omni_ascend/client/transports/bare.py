"""Turns and calls on an engine that no gateway guards, over its WebSocket alone."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from omni_ascend.client import cancellation
from omni_ascend.client.transports.base import Events, OpenCall, Prompt, Transport
from omni_ascend.client.transports.connection import BackendSocket, TurnedAwayError
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import BusyError, EngineError, OmniError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt, session, wire
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.engine_files import (
    ANY_ROUND,
    CONFIG_ROUTE,
    DONE_FLAG,
    PIECES,
    PREFILL_ROUTE,
    SESSIONS,
    WAKE_SECONDS,
    warm_up_requests,
)
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta, Trimmed
from omni_ascend.protocol.history import fit_context, fit_tiles
from omni_ascend.protocol.plan import TOKENS_PER_BATCH, Capabilities, Plan, Recipe, plan_turn
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Picture, Turn
from omni_ascend.reasons import Reason

# It takes a moment to tidy up after its last client.
_BUSY_SECONDS = 3
_ANNOUNCE_LOADING_SECONDS = 2
_POLL_SECONDS = 0.05
_LEAST_QUIET_SECONDS = 6
# The speech model has a context of the same size, for the text and for each second of sound.
_SPEECH_POSITIONS_PER_BATCH = 11
_SPEECH_POSITIONS_PER_SECOND = 25


class BareTransport(Transport):
    recipe: ClassVar[Recipe] = "B"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(Vocabulary(), self.server.bare_context, self.recipe)

    def _answer(
        self, turn: Turn, on_open: Callable[[], object], warm: bool, fit_history: bool
    ) -> Events:
        plan = plan_turn(turn, self.capabilities)
        use_tts = warm or self._warm_up(speak=turn.speak)
        with EngineSession(self.server) as engine:
            engine.run(session.opening_steps(plan, use_tts=use_tts))
            on_open()
            engine.run(session.prompt_steps(plan, turn))
            reply = BareReply(engine.connection, plan, turn)
            try:
                yield from reply.events()
            finally:
                if turn.speak and reply.generating:
                    reply.stop_speech()
                engine.end(interrupt=reply.generating)

    @contextmanager
    def open_call(self, call: Call) -> Iterator[OpenCall]:
        with EngineSession(self.server) as engine:
            engine.open(wire.call_init(call, Vocabulary()))
            yield _BareCall(engine.connection, call)

    def _preview(self, turn: Turn) -> Prompt:
        tokens = plan_turn(turn, self.capabilities).prompt_tokens
        text = prompt.render(turn, Vocabulary())
        return Prompt(text, tokens, self.server.bare_context, estimated=True)

    def _fit(self, turn: Turn) -> tuple[Turn, Trimmed]:
        return fit_context(turn, self.capabilities)

    def _fit_tiles(self, turn: Turn) -> Turn:
        return fit_tiles(turn, self.capabilities)

    def _is_loaded(self) -> bool:
        return self.server.probe(CONFIG_ROUTE, {})[0] == 200

    def _warm_up(self, *, speak: bool) -> bool:
        """A new engine loses its first input, unless a prompt without a reply came before.

        Whether one did cannot be asked. Returns whether the speech models are loaded.
        """
        loaded, use_tts = self._is_loaded(), True
        with EngineSession(self.server) as engine:
            try:
                engine.open(wire.session_init("turn_based"))
            except EngineError as error:
                if speak or error.reason != Reason.OMNI_INIT_FAILED:
                    raise
                use_tts = False  # it may only lack the speech files
                engine.open(wire.session_init("turn_based", use_tts=False))
            for request in warm_up_requests():
                self.server.probe(PREFILL_ROUTE, request)
            if not loaded:
                time.sleep(WAKE_SECONDS)
        return use_tts


class EngineSession:
    """One session after another. Leaving `with` leaves the engine free."""

    connection: BackendSocket

    def __init__(self, server: Server) -> None:
        self._server = server
        self._is_open = False

    def __enter__(self) -> "EngineSession":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def open(self, init: wire.Json) -> None:
        server, deadline = self._server, time.monotonic() + _BUSY_SECONDS
        while True:
            self.end()
            self.connection, self._is_open = BackendSocket(server), True
            self.connection.send(init)
            if not self.connection.readable(_ANNOUNCE_LOADING_SECONDS):
                server.on_wait("The engine is loading the model.")
            with suppress(TurnedAwayError):
                self.connection.session_id = self.connection.receive()["session_id"]
                return
            if time.monotonic() > deadline:
                raise BusyError(
                    phrase(
                        "The engine at {url} is busy with another session, and has no queue.",
                        url=server.url,
                    ),
                    "Try again when that has ended, or run it under `omni-ascend serve`.",
                )
            time.sleep(4 * _POLL_SECONDS)

    def run(self, steps: Iterable[session.Step]) -> None:
        for step in steps:
            if isinstance(step, session.Open):
                self.open(step.init)
                continue
            assert isinstance(step, session.Unanswered), "a plan for the WebSocket has no prefills"
            self.connection.send(step.message)
            while not isinstance(event := wire.read_event(self.connection.receive()), Done):
                pass
            _check_seen(event, step.pieces)

    def end(self, *, interrupt: bool = False) -> None:
        if self._is_open:
            self._is_open = False
            with self.connection:
                if self.connection.session_id:
                    self.connection.end_engine_session(interrupt=interrupt)


def bare_tracker(plan: Plan) -> ReplyTracker:
    """Without the model's vocabulary, tokens cannot be counted, so the engine holds the limit."""
    return ReplyTracker(replace(plan, reply_limit=sys.maxsize), Vocabulary())


class BareReply:
    def __init__(self, connection: BackendSocket, plan: Plan, turn: Turn) -> None:
        self._connection = connection
        self._plan = plan
        self._turn = turn
        self._tracker = bare_tracker(plan)
        self._progress = session.ReplyProgress(time.monotonic())
        self._speech_bytes = 0

    @property
    def generating(self) -> bool:
        return self._progress.started and not self._progress.done

    def events(self) -> Iterator[Event]:
        tracker, progress = self._tracker, self._progress
        self._connection.send(session.last_input(self._plan, self._turn))
        while not progress.done and not tracker.degenerate:
            if event := self._note(self._receive()):
                tracker.observe(event.metrics)
            if isinstance(event, TextDelta):
                _check_seen(event, self._plan.inputs[-1])
                if text := tracker.take(event.text):
                    yield replace(event, text=text)
            elif isinstance(event, AudioDelta):
                yield event
        if progress.text_batches >= math.ceil(self._plan.engine_limit / TOKENS_PER_BATCH):
            tracker.cut = True
        if self._turn.speak:
            if not tracker.degenerate:
                yield from self._late_speech()
            self._judge_speech()
        yield replace(tracker.done(), prompt_tokens=0, completion_tokens=0)

    def stop_speech(self) -> None:
        with suppress(OmniError):
            for step in self._progress.stopping_steps():
                if isinstance(step, dict):
                    self._connection.server.request(PREFILL_ROUTE, step)
                else:
                    self._note(self._connection.poll(step))

    def _receive(self) -> wire.Json:
        try:
            return self._connection.receive()
        except EngineError as error:
            # A flood of blank lines sends nothing, and goes on until it is stopped.
            self._progress.started |= error.reason == Reason.TIMEOUT
            raise

    def _note(self, message: wire.Json | None) -> Event | None:
        event = wire.read_event(message or {})
        self._progress.note(event, time.monotonic())
        if isinstance(event, AudioDelta):
            self._speech_bytes += len(event.pcm)
        return event

    def _late_speech(self) -> Iterator[Event]:
        """The engine's flag is seen only on its own machine. Elsewhere, wait for quiet."""
        progress = self._progress
        folder = Path(tempfile.gettempdir(), SESSIONS, Path(self._connection.session_id).name)
        while not progress.speech_complete:
            cancellation.check()
            if flag := next(folder.glob(f"{ANY_ROUND}/{DONE_FLAG}"), None):
                progress.expected_pieces = len(list(flag.parent.glob(PIECES)))
            if event := self._note(self._connection.poll(_POLL_SECONDS)):
                yield event
                continue
            quiet = max(_LEAST_QUIET_SECONDS, 3 * progress.longest_gap)
            if time.monotonic() - progress.last_output > quiet * (1 if self._speech_bytes else 3):
                return

    def _judge_speech(self) -> None:
        """Only the engine's log tells of a full speech context, so here it is reckoned."""
        tracker = self._tracker
        if tracker.speakable and not self._speech_bytes and not tracker.degenerate:
            fix = "Check its token2wav-gguf files."
            raise EngineError("The engine sent no speech.", fix, reason=Reason.NO_SPEECH)
        seconds = self._speech_bytes / (OUTPUT_RATE * SAMPLE_BYTES)
        for_text = self._progress.text_batches * _SPEECH_POSITIONS_PER_BATCH
        positions = for_text + seconds * _SPEECH_POSITIONS_PER_SECOND
        if tracker.cut:
            tracker.note_unspoken("the reply was ended early")
        elif positions >= self._connection.server.bare_context:
            tracker.note_unspoken("it needs more context than --bare-context says the engine has")


class _BareCall(OpenCall):
    """A bare engine loses an answer now and then, and most of those to the opening chunks."""

    losable_answers = 3

    def __init__(self, connection: BackendSocket, call: Call) -> None:
        super().__init__(connection)
        self.assumed_listens = int(call.config.get("force_listen_count", 0))
        self._frames: list[bool] = []

    def send(self, chunk: Chunk) -> None:
        # Only the answer to a chunk with a picture shows whether the engine can see.
        self.padding_frame = chunk.frame
        self._frames.append(chunk.frame is not None)
        super().send(chunk)

    def receive(self, seconds: float) -> tuple[Event | None, int | None]:
        event, number = super().receive(seconds)
        has_frame = number and any(self._frames[number - 1 : number])
        if has_frame and event and not isinstance(event, AudioDelta):
            _require_vision(event, "the video's pictures")
        return event, number


def _check_seen(event: Event, pieces: Iterable[object]) -> None:
    if any(isinstance(piece, Picture) for piece in pieces):
        _require_vision(event, "the picture")


def _require_vision(event: Event, what: str) -> None:
    if not event.metrics.get("vision_tokens"):
        fix = "Check its vision file."
        raise RefusedError(
            phrase("The engine ignored {what}.", what=what), fix, reason=Reason.VISION_UNAVAILABLE
        )

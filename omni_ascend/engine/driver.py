"""Carry out plans on one running engine, using only sequences known to be safe.

Nothing here may be cancelled half-way: the engine hangs or crashes if its session ends while it
reads a prompt. A caller that loses interest sets `leave`, which is honoured at the next safe point.
"""

import asyncio
from dataclasses import dataclass

from omni_ascend.engine.link import RETRY_ADVICE, Link, Socket
from omni_ascend.engine.log import RecentOutput
from omni_ascend.engine.reply_reader import ReplyReader, SpeechReader
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError, MediaError, UnavailableError
from omni_ascend.protocol import wire
from omni_ascend.protocol.degeneration import find_damage
from omni_ascend.protocol.events import Done, Emit
from omni_ascend.protocol.plan import (
    Capabilities,
    Held,
    Opening,
    Plan,
    Recipe,
    keeps_history,
    plan_turn,
)
from omni_ascend.protocol.prefill import PREFILL_ROUTE, prefill_request
from omni_ascend.protocol.prompt import PromptPiece
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.turn import Message, Picture, Text, Turn
from omni_ascend.reasons import Reason

_TEST_QUESTION = Turn(
    (Message("user", (Text("Describe the sea in three sentences."),)),), max_tokens=50
)
# A sound model gives an empty reply now and then, but not this many in a row.
_MOST_EMPTY_REPLIES = 3


@dataclass(frozen=True)
class _Answered:
    turn: Turn
    plan: Plan
    reader: ReplyReader


class Driver:
    def __init__(
        self, link: Link, scratch: Scratch, output: RecentOutput, capabilities: Capabilities
    ) -> None:
        self.link = link
        self.scratch = scratch
        self.capabilities = capabilities
        self.recipe: Recipe = "A"
        # Constant for the process: a change makes the engine reload every model.
        self.use_tts = capabilities.speech
        self.degenerate_calls = 0
        self._output = output
        self._socket: Socket | None = None
        self._answered: _Answered | None = None
        self._remembered_system: str | None = None
        self._empty_replies = 0
        # A reply gave cause to ask the test question before the engine serves again.
        self._in_doubt = False

    async def answer(self, turn: Turn, emit: Emit, leave: asyncio.Event) -> Done | None:
        """Stream the reply's deltas to `emit`. None means that the caller left first."""
        if self._in_doubt:
            await self.reset()
        try:
            tracker = await self._answer(turn, emit, leave)
        except UnavailableError:
            await self.reset()
            raise
        if not tracker:
            return None
        self._empty_replies = self._empty_replies + 1 if tracker.empty else 0
        self._in_doubt = tracker.degenerate or self._empty_replies >= _MOST_EMPTY_REPLIES
        return tracker.done()

    async def reset(self) -> None:
        """Return when the engine is really free and sound, with nothing of the last session."""
        await self._end_session()
        if self._in_doubt:
            await self.ask_test_question()

    async def ask_test_question(self) -> None:
        """Raise if even a plain question gets a damaged answer."""
        self._in_doubt, self._empty_replies = False, 0
        for _ in range(_MOST_EMPTY_REPLIES):
            tracker = await self._answer(_TEST_QUESTION, lambda _: None, asyncio.Event())
            await self._end_session()
            assert tracker, "nobody left"
            silent_flood = tracker.degenerate and not tracker.text
            fault = "a flood of blank lines" if silent_flood else find_damage(tracker.text)
            if not fault:
                return
            if not tracker.empty:
                break
        raise EngineError(
            f"The model answers a plain question with {fault}.",
            RETRY_ADVICE,
            reason=Reason.DEGENERATE_OUTPUT,
        )

    async def prefill(
        self, segment: PromptPiece | None, *, header: bool = False, max_slices: int = 0
    ) -> None:
        path = str(self.scratch.input_file)
        body, content = prefill_request(segment, path, header=header, max_slices=max_slices)
        if content:
            self.scratch.write_input(content)
        if await self.link.post(PREFILL_ROUTE, body):
            return
        if isinstance(segment, Picture):
            await self._end_session()
            raise MediaError("The engine could not read a picture.", reason=Reason.PREFILL_FAILED)
        raise EngineError("The engine turned down the prompt.", RETRY_ADVICE)

    async def _answer(self, turn: Turn, emit: Emit, leave: asyncio.Event) -> ReplyTracker | None:
        plan = plan_turn(turn, self.capabilities, self.recipe, await self._held())
        if turn.speak or not all(isinstance(part, Text) for part in turn.parts):
            self.scratch.require_room()
        socket = await self._open(plan.opening) if plan.opening else self._socket
        assert socket, "a plan without an opening continues a held session"
        self._answered = None
        for segment in plan.prefills:
            if not leave.is_set():
                await self.prefill(segment, max_slices=turn.max_slices)
        *unanswered, last = wire.planned_inputs(plan, turn)
        self._remembered_system = None
        for message in unanswered:
            if not leave.is_set():
                await _send_unanswered(socket, message)
        if leave.is_set():
            await self._end_session()
            return None

        unspoken_before = self._output.unspoken_chunks
        await socket.send(last)
        reader = self._reader(socket, plan, emit)
        while not reader.complete:
            if leave.is_set() and reader.started:
                self._socket = None
                await reader.stop()
                return None
            await reader.step()
        if self._output.unspoken_chunks > unspoken_before:
            reader.tracker.note_unspoken("the speech model ran out of context (--context)")
        self._remembered_system = plan.header.lead
        self._answered = _Answered(turn, plan, reader)
        return reader.tracker

    async def _end_session(self) -> None:
        answered, socket = self._answered, self._socket
        self._answered = self._socket = None
        if answered and answered.reader.tracker.degenerate:
            await answered.reader.stop()
        elif socket:
            if answered:
                await answered.reader.settle()
            await socket.close()
        self.scratch.clear()

    async def _held(self) -> Held | None:
        if not self._answered or not self._answered.reader.whole:
            return None
        turn, plan, reader = self._answered.turn, self._answered.plan, self._answered.reader
        positions = (await reader.settle()).metrics.get("kv_cache_length")
        tracker = reader.tracker
        if not positions or not keeps_history(plan, tracker.tokens, self.capabilities.context):
            return None
        messages = (*turn.messages, Message("assistant", (Text(tracker.text),)))
        return Held(plan.header, messages, turn.max_slices, positions)

    async def _open(self, opening: Opening) -> Socket:
        await self._end_session()
        if opening.primed_with and opening.primed_with != self._remembered_system:
            priming = await self.link.open(wire.session_init("turn_based", use_tts=self.use_tts))
            await _send_unanswered(priming, wire.priming_input(opening.primed_with))
            await priming.close()
            self._remembered_system = opening.primed_with
        self._socket = socket = await self.link.open(
            wire.opening_init(opening, use_tts=self.use_tts)
        )
        if opening.prefill_header:
            await self.prefill(opening.prefill_voice, header=True)
        return socket

    def _reader(self, socket: Socket, plan: Plan, emit: Emit) -> ReplyReader:
        tracker = ReplyTracker(plan, self.capabilities.vocabulary)
        if plan.header.speak:
            return SpeechReader(self.link, socket, tracker, emit, self.scratch)
        return ReplyReader(self.link, socket, tracker, emit)


async def _send_unanswered(socket: Socket, message: wire.Json) -> None:
    await socket.send(message)
    while not isinstance(wire.read_event(await socket.receive()), Done):
        pass

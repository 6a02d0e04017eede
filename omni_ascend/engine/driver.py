"""Carry out plans on one running engine, using only sequences known to be safe.

Nothing here may be cancelled half-way: the engine hangs or crashes if its session ends while it
reads a prompt. A caller that loses interest sets `leave`, which is honoured at the next safe point.
"""

import asyncio
from dataclasses import dataclass

from omni_ascend.engine.expiry import Expiry
from omni_ascend.engine.link import RETRY_ADVICE, Link, Socket
from omni_ascend.engine.log import RecentOutput
from omni_ascend.engine.reply_reader import ReplyReader, SpeechReader
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError, MediaError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import session, wire
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.degeneration import find_damage
from omni_ascend.protocol.engine_files import PREFILL_ROUTE, prefill_request
from omni_ascend.protocol.events import Done, Emit, TextDelta
from omni_ascend.protocol.plan import Capabilities, Held, Plan, plan_turn
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.reply import CacheTotals, ReplyTracker, held_after
from omni_ascend.protocol.turn import Message, Picture, Text, Turn
from omni_ascend.reasons import Reason

TEST_QUESTION = Turn(
    (Message("user", (Text("Describe the sea in three sentences."),)),), max_tokens=50
)
# A sound model gives an empty reply now and then, but not this many in a row.
_MOST_EMPTY_REPLIES = 3
_HOLD_SECONDS = 600.0
# Each keeps one of the engine's 32 HTTP threads until speech has paused for 3 s, or for 120 s.
_MOST_LINGERING = 16


def damaged_answer(fault: str | None, fix: str) -> EngineError:
    cause = phrase("The model answers a plain question with {fault}.", fault=fault)
    return EngineError(cause, fix, reason=Reason.DEGENERATE_OUTPUT)


@dataclass
class _Answered:
    """The last turn of the open session."""

    caller: Caller | None
    turn: Turn
    reader: ReplyReader
    # What the session holds after it, if a turn could follow there.
    held: Held | None = None


class Driver:
    def __init__(
        self, link: Link, scratch: Scratch, output: RecentOutput, capabilities: Capabilities
    ) -> None:
        self.link = link
        self.scratch = scratch
        self.capabilities = capabilities
        # Constant for the process: a change makes the engine reload every model.
        self.use_tts = capabilities.speech
        # Whether a spoken reply may begin during the engine's 3 s wait after the one before.
        self.skips_speech_wait = False
        # Who holds the lease.
        self.caller: Caller | None = None
        self.cache_totals = CacheTotals()
        self._output = output
        self._socket: Socket | None = None
        self._answered: _Answered | None = None
        self._expiry = Expiry(self._end_session)
        self._remembered_system: str | None = None
        self._empty_replies = self._degenerate_calls = 0
        # A reply gave cause to ask the test question before the engine serves again.
        self._in_doubt = False

    async def answer(self, turn: Turn, emit: Emit, leave: asyncio.Event) -> Done | None:
        """Stream the reply's deltas to `emit`. None means that the caller left first."""
        await self._expiry.cancel()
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
        done = tracker.done()
        self.cache_totals.add(done)
        return done

    def continues(self, caller: Caller, prepared: Prepared) -> bool:
        """Whether this caller's turn would go on in the open session."""
        answered = self._answered
        if self._in_doubt or not answered or not answered.held or caller != answered.caller:
            return False
        return prepared.continues(answered.held, self.capabilities)

    async def wind_down(self) -> None:
        """At the end of a lease: return when the engine is ready for anyone.

        A session that its caller could continue is kept for a while.
        """
        await self._expiry.cancel()
        if self._in_doubt or not await self._find_held():
            await self.reset()
            return
        assert self._socket
        self.scratch.clear_files()
        self._expiry.start(self._socket, _HOLD_SECONDS)

    async def reset(self) -> None:
        """Return when the engine is free and sound, with nothing of the last session."""
        await self._expiry.cancel()
        await self._end_session()
        if self._in_doubt:
            await self.ask_test_question(RETRY_ADVICE)

    async def ask_test_question(self, fix: str) -> None:
        """Raise, with the advice `fix`, if even a plain question gets a damaged answer."""
        self._in_doubt, self._empty_replies = False, 0
        for _ in range(_MOST_EMPTY_REPLIES):
            tracker = await self._answer(TEST_QUESTION, lambda _: None, asyncio.Event())
            await self._end_session()
            assert tracker, "nobody left"
            silent_flood = tracker.degenerate and not tracker.text
            fault = "a flood of blank lines" if silent_flood else find_damage(tracker.text)
            if not fault:
                return
            if not tracker.empty:
                break
        raise damaged_answer(fault, fix)

    def note_call_ended(self, degeneration: EngineError | None) -> None:
        """A call cannot ask the test question, so a second degenerate one in a row is the proof."""
        self._degenerate_calls = self._degenerate_calls + 1 if degeneration else 0
        if degeneration and self._degenerate_calls > 1:
            raise degeneration

    async def _answer(self, turn: Turn, emit: Emit, leave: asyncio.Event) -> ReplyTracker | None:
        plan = plan_turn(turn, self.capabilities, await self._find_held())
        if turn.speak or not all(isinstance(part, Text) for part in turn.parts):
            self.scratch.require_room()
        if plan.opening:
            await self._end_session()
        elif self._answered:
            await self._answered.reader.settle()
        if not turn.speak:
            await self.link.wait_for_lingering()
        self._answered = None
        remembered, self._remembered_system = self._remembered_system, None
        for step in session.opening_steps(plan, use_tts=self.use_tts, remembered=remembered):
            await self._run(step)
        for step in session.prompt_steps(plan, turn):
            if not leave.is_set():
                await self._run(step)
        if leave.is_set():
            await self._end_session()
            return None

        if not (reader := await self._read_reply(plan, turn, emit, leave)):
            return None
        self._remembered_system = plan.header.lead_as_sent
        self._answered = _Answered(self.caller, turn, reader)
        self._note_held(self._answered)
        return reader.tracker

    async def _read_reply(
        self, plan: Plan, turn: Turn, emit: Emit, leave: asyncio.Event
    ) -> ReplyReader | None:
        unspoken_before = self._output.unspoken_chunks
        socket = self._socket
        assert socket, "a plan without an opening continues a held session"
        await socket.send(session.last_input(plan, turn))
        tracker = ReplyTracker(plan, self.capabilities.vocabulary)
        kind = SpeechReader if turn.speak else ReplyReader
        reader = kind(socket, tracker, emit, self.scratch)
        while not reader.complete:
            if leave.is_set() and reader.progress.started:
                self._socket = None
                await reader.stop()
                return None
            await reader.step()
        if rest := tracker.flush():
            emit(TextDelta(rest))
        if self._output.unspoken_chunks > unspoken_before:
            tracker.note_unspoken("the speech model ran out of context (--context)")
        return reader

    async def _end_session(self) -> None:
        socket, reader = self._socket, self._answered.reader if self._answered else None
        self._answered = self._socket = None
        if reader and reader.tracker.ended_by_us:
            await reader.stop()
        elif socket and reader and await self._is_only_waiting(reader):
            await socket.abandon()
        elif socket:
            if reader:
                await reader.settle()
            await socket.close()
        self.scratch.clear()

    async def _find_held(self) -> Held | None:
        """What the session holds for the present caller."""
        answered = self._answered
        if not answered or answered.caller != self.caller or not answered.reader.whole:
            return None
        if not await self._is_only_waiting(answered.reader):
            answered.reader.tracker.observe((await answered.reader.settle()).metrics)
            self._note_held(answered)
        return answered.held

    def _note_held(self, answered: _Answered) -> None:
        if answered.reader.whole:
            tracker = answered.reader.tracker
            answered.held = held_after(answered.turn, tracker, self.capabilities.context)

    async def _is_only_waiting(self, reader: ReplyReader) -> bool:
        """Whether all that is left of a spoken turn is a wait that we may leave to itself.

        The count on the last audio shows that the language model has closed its turn.
        """
        if not self.skips_speech_wait or not reader.whole or not reader.progress.speech_complete:
            return False
        await reader.catch_up()
        return (
            not reader.progress.done
            and len(self.link.lingering) < _MOST_LINGERING
            and reader.tracker.accounted_for
        )

    async def _run(self, step: session.Step) -> None:
        if isinstance(step, session.Open):
            if priming := self._socket:
                self._socket = None
                await priming.close()
            self._socket = await self.link.open(step.init)
        elif isinstance(step, session.Prefill):
            await self._prefill(step)
        else:
            assert self._socket
            await self.link.wait_for_lingering()
            await self._socket.send(step.message)
            while not isinstance(wire.read_event(await self._socket.receive()), Done):
                pass

    async def _prefill(self, step: session.Prefill) -> None:
        path = str(self.scratch.input_file)
        body, content = prefill_request(step.piece, path, header=step.header)
        if content:
            self.scratch.write_input(content)
        if await self.link.post(PREFILL_ROUTE, body):
            return
        if isinstance(step.piece, Picture):
            await self._end_session()
            raise MediaError("The engine could not read a picture.", reason=Reason.PREFILL_FAILED)
        raise EngineError("The engine turned down the prompt.", RETRY_ADVICE)

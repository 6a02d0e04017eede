"""Carry out plans on one running engine, using only sequences known to be safe.

Nothing here may be cancelled half-way: the engine hangs or crashes if its session ends while it
reads a prompt. A caller that loses interest sets `leave`, which is honoured at the next safe point.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

from omni_ascend.engine.link import RETRY_ADVICE, Link, Socket
from omni_ascend.engine.reply_reader import ReplyReader, SpeechReader
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError, MediaError
from omni_ascend.protocol import wire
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
from omni_ascend.protocol.prompt import Segment
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.turn import Image, Message, Text, Turn


@dataclass(frozen=True)
class _Answered:
    turn: Turn
    plan: Plan
    reader: ReplyReader


class Driver:
    def __init__(self, link: Link, scratch: Scratch, capabilities: Capabilities) -> None:
        self.link = link
        self.scratch = scratch
        self.capabilities = capabilities
        self.recipe: Recipe = "A"
        # Constant for the process: a change makes the engine reload every model.
        self.use_tts = capabilities.speech
        self._socket: Socket | None = None
        self._answered: _Answered | None = None
        self._remembered_system: str | None = None

    async def answer(self, turn: Turn, emit: Emit, leave: asyncio.Event) -> Done | None:
        """Stream the reply's deltas to `emit`. None means that the caller left first."""
        plan = plan_turn(turn, self.capabilities, self.recipe, await self._held())
        self._answered = None
        socket = await self._open(plan.opening) if plan.opening else self._socket
        assert socket, "a plan without an opening continues a held session"
        for segment in plan.prefills:
            if not leave.is_set():
                await self.prefill(segment, max_slices=turn.max_slices)
        *unanswered, last = wire.planned_inputs(plan, turn)
        self._remembered_system = None
        for message in unanswered:
            if not leave.is_set():
                await _send_unanswered(socket, message)
        if leave.is_set():
            await self.reset()
            return None

        await socket.send(last)
        reader = self._reader(socket, plan, emit)
        while not reader.complete:
            if leave.is_set() and reader.started:
                self._socket = None
                await socket.interrupt(speaking=turn.speak)
                return None
            await reader.step()
        self._remembered_system = plan.header.lead
        self._answered = _Answered(turn, plan, reader)
        return reader.tracker.done()

    async def reset(self) -> None:
        """Return when the engine is really free, with nothing of the last session left."""
        answered, socket = self._answered, self._socket
        self._answered = self._socket = None
        if answered:
            await answered.reader.settle()
        if socket:
            await socket.close()
        self.scratch.clear()

    async def prefill(
        self, segment: Segment | None, *, header: bool = False, max_slices: int = 0
    ) -> None:
        path = self.scratch.input_file
        body, content = prefill_request(segment, str(path), header=header, max_slices=max_slices)
        if content:
            path.write_bytes(content)
        if await self.link.post(PREFILL_ROUTE, body):
            return
        if isinstance(segment, Image):
            await self.reset()
            raise MediaError("The engine could not read a picture.", reason="prefill_failed")
        raise EngineError("The engine turned down the prompt.", RETRY_ADVICE)

    async def _held(self) -> Held | None:
        if not self._answered:
            return None
        turn, plan, reader = self._answered.turn, self._answered.plan, self._answered.reader
        positions = (await reader.settle()).metrics.get("kv_cache_length")
        tracker = reader.tracker
        # What the engine generated past the limit is in its context, but not in the caller's.
        spoilt = tracker.cut or (isinstance(reader, SpeechReader) and not reader.whole)
        if spoilt or not positions:
            return None
        if not keeps_history(plan, tracker.tokens, self.capabilities.context):
            return None
        messages = (*turn.messages, Message("assistant", (Text(tracker.text),)))
        return Held(plan.header, messages, turn.max_slices, positions)

    async def _open(self, opening: Opening) -> Socket:
        await self.reset()
        if opening.primed_with and opening.primed_with != self._remembered_system:
            priming = await self.link.open(wire.session_init("turn_based", use_tts=self.use_tts))
            await _send_unanswered(priming, wire.priming_input(opening.primed_with))
            await priming.close()
        self._socket = socket = await self.link.open(
            wire.opening_init(opening, use_tts=self.use_tts)
        )
        if opening.prefill_header:
            await self.prefill(opening.prefill_voice, header=True)
        return socket

    def _reader(self, socket: Socket, plan: Plan, emit: Emit) -> ReplyReader:
        tracker = ReplyTracker(plan, self.capabilities.vocabulary)
        if not plan.header.speak:
            return ReplyReader(socket, tracker, emit, self.link.patience)
        finished = partial(self.scratch.finished_speech, socket.session_id)
        return SpeechReader(socket, tracker, emit, self.link.patience, finished)


async def _send_unanswered(socket: Socket, message: wire.Json) -> None:
    await socket.send(message)
    while not isinstance(wire.read_event(await socket.receive()), Done):
        pass

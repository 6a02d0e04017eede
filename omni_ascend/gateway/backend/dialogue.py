"""What happens in a session, in each of the two modes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from omni_ascend.errors import BusyError
from omni_ascend.gateway.backend.requests import (
    FRAME_KEYS,
    SessionInit,
    input_of,
    read_chunk,
    read_turn,
)
from omni_ascend.gateway.options import unless_empty
from omni_ascend.gateway.part_reader import MediaMissingError
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.websocket import Inbox, Outbox
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol import wire
from omni_ascend.protocol.duplex import Chunk
from omni_ascend.protocol.events import AudioDelta, Event, Metrics, Trimmed
from omni_ascend.protocol.turn import Message, Text, Turn, size_of


class _Input(NamedTuple):
    turn: Turn
    trimmed: Trimmed
    streaming: bool


class BackendDialogue:
    def __init__(
        self, gateway: Gateway, session_id: str, init: SessionInit, inbox: Inbox, outbox: Outbox
    ) -> None:
        self._gateway = gateway
        self._session_id = session_id
        self._init = init
        self._inbox = inbox
        self._outbox = outbox
        self._response_ids = (f"{session_id}_resp_{number}" for number in count(1))
        self._response_id = ""
        self._opening = Turn((), system=init.call.system, voice=init.call.voice)
        self._read_early: _Input | None = None

    async def read_first_input(self) -> Turn:
        """For a client that sends its turn before it has an engine."""
        self._outbox.put({"type": "session.accepted"})
        self._read_early = await self._next_input(self._opening)
        return self._read_early.turn

    async def run(self, lease: Lease) -> None:
        if self._init.mode == "full_duplex":
            await lease.converse(self._init.call, self._announce, self._next_chunk, self._send)
        else:
            await lease.ready()
            self._announce({"backend": "llama.cpp-omni"})
            await self._take_turns(lease)

    async def _take_turns(self, lease: Lease) -> None:
        turn = self._opening
        while True:
            if self._read_early:
                (turn, trimmed, streaming), self._read_early = self._read_early, None
            else:
                async with self._between_turns(lease, turn):
                    turn, trimmed, streaming = await self._next_input(turn)
            self._response_id = next(self._response_ids)
            if trimmed.exchanges:
                self._send(trimmed)
            held_back: list[Event] = []
            emit = self._send if streaming else held_back.append
            done = await lease.answer(turn, emit)
            speech = b"".join(event.pcm for event in held_back if isinstance(event, AudioDelta))
            told = {"trimmed": asdict(trimmed)} if trimmed.exchanges else {}
            self._send(done, audio=wire.encode(speech) or None, **told)
            if turn.max_tokens != 0:  # a turn of zero tokens only adds to the prompt
                reply = Message("assistant", (Text(done.text),))
                turn = replace(turn, messages=(*turn.messages, reply))

    async def _next_input(self, so_far: Turn) -> _Input:
        while True:
            fields = input_of(await self._inbox.next(), "turn_based")
            try:
                turn, trimmed = await read_turn(self._gateway, fields, so_far)
            except MediaMissingError as error:
                self._outbox.put({"type": "media.missing", "media_ids": error.media_ids})
            else:
                return _Input(turn, trimmed, fields.flag("streaming", True))

    @asynccontextmanager
    async def _between_turns(self, lease: Lease, so_far: Turn) -> AsyncIterator[None]:
        """Others may have the engine meanwhile, and the conversation then waits like any input."""
        room = self._gateway.budgets.waiting_room

        async def step_aside() -> None:
            # A client that sends its input first has not asked to hold an engine.
            patience = 0 if self._init.input_first else self._gateway.settings.yield_after
            await lease.yield_to_waiters(patience)
            try:
                room.hold(self, size_of(so_far.parts))
            except BusyError as full:
                self._gateway.sessions[self._session_id](full)

        yielding = asyncio.create_task(step_aside())
        try:
            await asyncio.sleep(0)  # a client that sends without pause must yield too
            yield
        finally:
            yielding.cancel()
            room.release(self)

    async def _next_chunk(self) -> Chunk:
        fields = input_of(await self._inbox.next(), "full_duplex")
        read = partial(read_chunk, self._gateway, fields)
        has_frame = any(key in fields for key in FRAME_KEYS)
        chunk = await self._gateway.decode_for_call(read) if has_frame else read()
        self._response_id = next(self._response_ids)
        return chunk

    def _announce(self, metrics: Metrics) -> None:
        created = {"type": "session.created", "mode": self._init.mode, "metrics": metrics}
        extras = unless_empty(ignored=self._init.ignored, simulated=self._gateway.simulated)
        self._outbox.put(created | extras)

    def _send(self, event: Event, **extra: object) -> None:
        if isinstance(event, self._init.unwanted):
            return
        self._outbox.put({**wire.write_event(event), "response_id": self._response_id, **extra})

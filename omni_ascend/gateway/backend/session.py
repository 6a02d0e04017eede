"""A session on `/backend`: read `session.init`, wait for an engine, and talk in either mode."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from omni_ascend.errors import BusyError, OmniError
from omni_ascend.gateway.answering.calls import converse
from omni_ascend.gateway.answering.turns import answer
from omni_ascend.gateway.backend import requests
from omni_ascend.gateway.parsing.options import ignored_names, unless_empty
from omni_ascend.gateway.parsing.part_reader import MediaMissingError
from omni_ascend.gateway.transport.access import DEMO_PREFIX
from omni_ascend.gateway.transport.request_body import session_limit
from omni_ascend.gateway.transport.websocket import SocketSession
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol import wire
from omni_ascend.protocol.duplex import Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Event, Metrics, TextDelta, ThoughtDelta
from omni_ascend.protocol.failures import explanation, kind_of
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.turn import Message, Text, Turn, sample_of, size_of
from omni_ascend.protocol.waiting import Wait


class _Input(NamedTuple):
    prepared: Prepared
    streaming: bool
    ignored: list[str]


class BackendSession(SocketSession):
    # From `session.init` on.
    _init: requests.SessionInit
    _responses = 0

    async def talk(self) -> None:
        gateway, message = self.gateway, await self.inbox.next()
        for_demo = self.request.path.startswith(DEMO_PREFIX)
        self._init = init = await requests.read_init(self.visit, message, for_demo=for_demo)
        system, voice = init.call.system, init.call.voice
        opening, first = Turn((), system=system, voice=voice), None
        sample = sample_of(voice)
        self.inbox.keep(held := len(system) + (len(sample.pcm) if sample else 0))
        if init.input_first:
            self.outbox.put({"type": "session.accepted"})
            async with session_limit(gateway.settings):
                first = await self._next_input(opening)
            self.inbox.keep(held + size_of(first.prepared.turn.parts))
        on_wait = self._tell_wait if init.wants_positions else None
        leasing = (
            self.visit.lease(first.prepared, on_wait)
            if first
            else self.visit.lease_for_session(init.mode, voice, on_wait)
        )
        async with leasing as lease, session_limit(gateway.settings):
            self.inbox.stop_waiting()
            if init.mode == "full_duplex":
                await converse(
                    self.visit, lease, init.call, self._announce, self._next_chunk, self._send
                )
            else:
                self._announce({"backend": "llama.cpp-omni"})
                await self._take_turns(lease, opening, first)

    def stamp(self) -> wire.Json:
        return {"session_id": self.id, "server_send_ts": time.time()}

    def last_message(self, error: OmniError | None) -> wire.Json:
        if not error:
            return {"type": "session.closed", "reason": "client_closed"}
        diagnostic = {**explanation(error), "kind": kind_of(error)}
        return {"type": "session.closed", "reason": error.reason, "diagnostic": diagnostic}

    async def _take_turns(self, lease: Lease, so_far: Turn, first: _Input | None) -> None:
        if first:
            so_far = await self._answer(lease, first)
        while True:
            async with self._between_turns(lease, so_far):
                asked = await self._next_input(so_far)
            so_far = await self._answer(lease, asked)

    async def _answer(self, lease: Lease, asked: _Input) -> Turn:
        """Returns the conversation with the reply."""
        prepared, streaming, ignored = asked
        turn, trimmed = prepared.turn, prepared.trimmed
        self._responses += 1
        if trimmed.exchanges:
            self._send(trimmed)
        speech = bytearray()
        async with aclosing(answer(self.visit, prepared, lease=lease)) as events:
            async for done in events:
                if streaming and isinstance(done, TextDelta | ThoughtDelta | AudioDelta):
                    self._send(done)
                elif isinstance(done, AudioDelta):
                    speech += done.pcm
        assert isinstance(done, Done)
        told = {"trimmed": asdict(trimmed)} if trimmed.exchanges else {}
        done = replace(done, ignored=(*done.ignored, *ignored))
        self._send(done, audio=wire.encode(bytes(speech)) or None, **told)
        if turn.max_tokens == 0:  # it only adds to the prompt
            return turn
        return replace(turn, messages=(*turn.messages, Message("assistant", (Text(done.text),))))

    async def _next_input(self, so_far: Turn) -> _Input:
        while True:
            fields = requests.input_of(await self.inbox.next(), "turn_based")
            try:
                prepared = await requests.prepare_input(self.visit, fields, so_far)
            except MediaMissingError as error:
                self.outbox.put({"type": "media.missing", "media_ids": error.media_ids})
            else:
                return _Input(prepared, fields.flag("streaming", True), ignored_names(fields))

    @asynccontextmanager
    async def _between_turns(self, lease: Lease, so_far: Turn) -> AsyncIterator[None]:
        """Others may have the engine meanwhile, and the conversation then waits like any input."""
        room = self.gateway.budgets.waiting_room

        async def step_aside() -> None:
            # A client that sends its input first has not asked to hold an engine. A job may not.
            holds_none = self._init.input_first or self.visit.background
            patience = 0 if holds_none else self.gateway.settings.yield_after
            await lease.yield_to_waiters(patience)
            try:
                room.hold(self, size_of(so_far.parts), self.visit.caller)
            except BusyError as full:
                self.end(full)

        yielding = asyncio.create_task(step_aside())
        try:
            await asyncio.sleep(0)  # a client that sends without pause must yield too
            yield
        finally:
            yielding.cancel()
            room.release(self)

    async def _next_chunk(self) -> Chunk:
        fields = requests.input_of(await self.inbox.next(), "full_duplex")
        read = partial(requests.read_chunk, self.gateway, fields)
        has_frame = any(key in fields for key in requests.FRAME_KEYS)
        chunk = await self.gateway.decode_for_call(read) if has_frame else read()
        self._responses += 1
        return chunk

    def _tell_wait(self, wait: Wait) -> None:
        queued = {"type": "session.queued", "position": wait.position, "state": wait.why}
        self.outbox.put(queued | unless_empty(seconds=wait.seconds))

    def _announce(self, metrics: Metrics) -> None:
        created = {"type": "session.created", "mode": self._init.mode, "metrics": metrics}
        extras = unless_empty(ignored=self._init.ignored, simulated=self.gateway.simulated)
        self.outbox.put(created | extras)

    def _send(self, event: Event, **extra: object) -> None:
        if not isinstance(event, self._init.unwanted):
            response_id = f"{self.id}_resp_{self._responses}" if self._responses else ""
            self.outbox.put({**wire.write_event(event), "response_id": response_id, **extra})

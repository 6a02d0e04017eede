"""One user's hold on an engine."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from omni_ascend.engine.driver import Driver
from omni_ascend.engine.duplex import Duplex, open_call
from omni_ascend.engine.supervisor import Engine
from omni_ascend.errors import EngineError, RefusedError, UnavailableError
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.pool.queue import Demand, EngineQueue, Grant, OnPosition
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, Metrics, TextDelta
from omni_ascend.protocol.profile import profile_of, speaking_profile
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.voices import with_default_voice
from omni_ascend.reasons import Reason

Result = TypeVar("Result")
# Takes the engine, what was timed ("queue_wait", "first_text" and so on) and the seconds.
OnLatency = Callable[[Engine, str, float], None]
_CRASHES = (Reason.ENGINE_CRASHED, Reason.ENGINE_STALLED)
_WORTH_A_RETRY = (*_CRASHES, Reason.DEGENERATE_OUTPUT)


class Lease:
    """Its methods may be cancelled at any moment: the engine's work is then wound down safely."""

    def __init__(
        self, demand: Demand, queue: EngineQueue, quarantine: Quarantine, on_latency: OnLatency
    ) -> None:
        self._demand = demand
        self._queue = queue
        self._quarantine = quarantine
        self._on_latency = on_latency
        self._grant: Grant | None = None
        self._granted_at = 0.0
        self._work: asyncio.Task[Any] | None = None

    async def ready(self, on_position: OnPosition | None = None, *, suspect: bool = False) -> Grant:
        """Wait for a working engine: anew if we gave ours up, and first in line if it has gone."""
        if self._work:
            await asyncio.wait([self._work])
        while not self._grant or self._grant[1] is not self._grant[0].driver:
            await self._acquire(on_position, returning=bool(self._grant), suspect=suspect)
        return self._grant

    def release(self) -> None:
        if self._grant:
            engine, driver = self._grant
            self._queue.policy.note_hold(self._demand.profile.mode, self._held_seconds)
            engine.release(driver, self._work)
        self._grant = None

    async def yield_to_waiters(self, after: float) -> None:
        """Between turns: give the engine up once it has been ours that long and is wanted."""
        if self._held_seconds < after:
            await asyncio.sleep(after - self._held_seconds)
        await self._queue.until_somebody_waits()
        self.release()

    async def answer(self, turn: Turn, emit: Emit) -> Done:
        """Stream the deltas to `emit`. If the engine fails before the first, try once more."""
        timed: set[str] = set()

        def relay(event: Event) -> None:
            kind = "first_audio" if isinstance(event, AudioDelta) else "first_text"
            if not timed:
                self._demand.observer.first_output(time.monotonic() - began)
            if kind not in timed:
                timed.add(kind)
                self._on_latency(engine, kind, time.monotonic() - began)
            emit(event)

        turn = with_default_voice(turn, self._demand.default_voice)
        self._quarantine.check(turn)
        await self._move_for(turn)
        await self.ready()
        began = time.monotonic()
        for last_try in (False, True):
            engine, driver = await self.ready(suspect=last_try)
            try:
                self._quarantine.check(turn)
                done = await self._run(engine, driver, driver.answer, turn, relay=relay)
                break
            except EngineError as error:
                barred = error.reason in _CRASHES and self._quarantine.note_crash(turn)
                if barred or last_try or timed or error.reason not in _WORTH_A_RETRY:
                    raise
        assert done, "only a cancelled caller leaves"
        self._quarantine.note_success(turn)
        self._on_latency(engine, "turn", time.monotonic() - began)
        self._demand.observer.answered(done)
        return done

    async def converse(
        self,
        call: Call,
        on_open: Callable[[Metrics], None],
        next_chunk: Callable[[], Awaitable[Chunk]],
        emit: Emit,
    ) -> None:
        """Hold a full-duplex conversation until cancelled."""
        call = replace(call, voice=call.voice or self._demand.default_voice)
        self._demand = replace(self._demand, profile=speaking_profile("full_duplex", call.voice))
        if self._grant and not self._grant[0].profile.serves(self._demand.profile):
            self.release()
        engine, driver = await self.ready()
        # The model may listen for minutes, so its delay counts from the chunk that it answers.
        heard_at = time.monotonic()
        has_answered = False

        async def timed_chunk() -> Chunk:
            nonlocal heard_at
            chunk = await next_chunk()
            heard_at = time.monotonic()
            return chunk

        def relay(event: Event) -> None:
            nonlocal has_answered
            if not has_answered and isinstance(event, TextDelta | AudioDelta):
                has_answered = True
                self._demand.observer.first_output(time.monotonic() - heard_at)
            emit(event)

        async def converse(call: Call, emit: Emit, leave: asyncio.Event) -> EngineError | None:
            driver.scratch.require_room()
            socket = await open_call(driver, call)
            on_open(socket.metrics)
            duplex = Duplex(driver, call, socket, emit)
            try:
                await duplex.run(timed_chunk, leave)
            except (RefusedError, UnavailableError):
                await duplex.close()
                raise
            await duplex.close()
            driver.note_call_ended(duplex.degeneration)
            return duplex.degeneration

        if degeneration := await self._run(engine, driver, converse, call, relay=relay):
            raise degeneration

    @property
    def _held_seconds(self) -> float:
        return time.monotonic() - self._granted_at

    async def _acquire(
        self, on_position: OnPosition | None = None, *, returning: bool, suspect: bool = False
    ) -> None:
        asked = time.monotonic()
        self._grant = engine, _ = await self._queue.acquire(
            self._demand, on_position, returning=returning, suspect=suspect
        )
        self._granted_at = time.monotonic()
        self._on_latency(engine, "queue_wait", self._granted_at - asked)
        self._demand.observer.granted(engine.name, self._granted_at - asked)

    async def _move_for(self, turn: Turn) -> None:
        """A session gets its engine before its turns are known, and another may suit one better."""
        self._demand = demand = replace(self._demand, profile=profile_of(turn), turn=turn)
        if not self._grant:
            return
        engine, driver = self._grant
        if not engine.profile.serves(demand.profile):
            self.release()
        elif self._queue.idle_holder(demand) and not driver.continues(demand.caller, turn):
            self.release()
            await self._acquire(returning=True)

    async def _run(
        self,
        engine: Engine,
        driver: Driver,
        job: Callable[[Any, Emit, asyncio.Event], Coroutine[Any, Any, Result]],
        request: Turn | Call,
        *,
        relay: Emit,
    ) -> Result:
        leave = asyncio.Event()

        def emit(event: Event) -> None:
            if not leave.is_set():
                relay(event)

        work = asyncio.create_task(engine.guard(driver, job(request, emit, leave)))
        self._work = work
        work.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.wait([work])
        finally:
            leave.set()
        return work.result()

"""One user's hold on an engine."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from omni_ascend.engine.duplex import hold_call
from omni_ascend.engine.link import TurnedDownError
from omni_ascend.engine.program import AnyDriver
from omni_ascend.engine.supervisor import Engine
from omni_ascend.engine.text.driver import TextDriver
from omni_ascend.errors import EngineError
from omni_ascend.pool.metering import Meter
from omni_ascend.pool.observer import Timing
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.pool.queue import Demand, EngineQueue, Grant, OnWait
from omni_ascend.pool.slot_queue import SlotQueue, SlotsDownError
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Event, Metrics, TextDelta
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.voices import Profile, speaking_profile
from omni_ascend.protocol.waiting import Wait
from omni_ascend.reasons import Reason
from omni_ascend.support.clock import loop_time

Result = TypeVar("Result")
# The event is set when its caller has left.
_Job = Callable[[Emit, asyncio.Event], Awaitable[Result]]
_CRASHES = (Reason.ENGINE_CRASHED, Reason.ENGINE_STALLED)
_WORTH_A_RETRY = (*_CRASHES, Reason.DEGENERATE_OUTPUT)


@dataclass
class Lease:
    """Its methods may be cancelled at any moment: the engine's work is then wound down safely."""

    _demand: Demand
    _omni_queue: EngineQueue
    _quarantine: Quarantine
    _on_wait: OnWait | None = None
    _slots: SlotQueue | None = None
    _grant: Grant | None = None
    _granted_at: float = 0
    _work: asyncio.Task[Any] | None = None

    def __post_init__(self) -> None:
        self._queue = self._queue_for(self._demand)

    async def begin(self) -> None:
        """A session that may never need an omni engine waits for none until it does."""
        self._demand.observer.admit()
        if self._slots is None or not self._slots.may_take(self._demand):
            await self.ready()

    async def ready(self, *, suspect: bool = False) -> Grant:
        """Wait for a working engine: anew if we gave ours up, and first in line if it has gone."""
        if self._work:
            await asyncio.wait([self._work])
        while not self._grant or self._grant[1] is not self._grant[0].driver:
            await self._acquire(returning=bool(self._grant), suspect=suspect)
        return self._grant

    def release(self) -> None:
        if self._grant:
            engine, driver = self._grant
            self._queue.policy.note_hold(self._demand.profile.mode, self._held_seconds)
            engine.release(driver, self._work)
        self._grant = None

    async def yield_to_waiters(self, after: float) -> None:
        """Between turns: give the engine up once it has been ours that long and is wanted."""
        if not self._grant:
            return
        if self._held_seconds < after:
            await asyncio.sleep(after - self._held_seconds)
        await self._queue.until_somebody_waits()
        self.release()

    async def answer(self, prepared: Prepared, emit: Emit) -> Done:
        """Stream the deltas to `emit`. If the engine fails before the first, try once more."""
        timed: set[Timing] = set()

        def relay(event: Event) -> None:
            timing: Timing = "first_audio" if isinstance(event, AudioDelta) else "first_text"
            if timing not in timed:
                timed.add(timing)
                self._note_time(engine, timing, began)
            emit(event)

        turn = prepared.turn
        # Both before it can cost a reload.
        self._demand.observer.admit()
        self._quarantine.check(turn)
        await self._move_for(prepared.profile, prepared)
        engine, driver = await self.ready()
        began, done = loop_time(), None
        if isinstance(driver, TextDriver):
            done = await self._try_slot(engine, driver, prepared, relay, lambda: bool(timed))
            if not done:
                self._queue = self._omni_queue
                await self._acquire(returning=True)
                engine, driver = await self.ready()
        for last_try in () if done else (False, True):
            assert not isinstance(driver, TextDriver)
            self._quarantine.check(turn)  # another's copy may have crashed during the wait
            try:
                job = partial(self._meter(driver).turn, prepared, partial(driver.answer, turn))
                done = await self._run(engine, driver, job, relay)
                break
            except EngineError as error:
                barred = error.reason in _CRASHES and self._quarantine.note_crash(turn)
                if barred or last_try or timed or error.reason not in _WORTH_A_RETRY:
                    raise
            engine, driver = await self.ready(suspect=True)
        assert done, "only a cancelled caller leaves"
        self._quarantine.note_success(turn)
        self._note_time(engine, "turn", began)
        self._demand.observer.answered(done)
        return done

    async def _try_slot(
        self,
        slot: Engine,
        driver: TextDriver,
        prepared: Prepared,
        relay: Emit,
        has_begun: Callable[[], bool],
    ) -> Done | None:
        """None if an omni engine must answer. A slot keeps its context, so no session keeps it."""
        assert self._slots is not None and prepared.text_plan
        job = partial(
            self._meter(driver).turn, prepared, partial(driver.answer, prepared.text_plan)
        )
        try:
            return await self._run(slot, driver, job, relay)
        except (EngineError, TurnedDownError) as error:
            if error.reason in _CRASHES:
                self._slots.quarantine.note_crash(prepared.turn)
            if has_begun():
                raise
            return None
        finally:
            self.release()

    async def converse(
        self,
        call: Call,
        on_open: Callable[[Metrics], None],
        next_chunk: Callable[[], Awaitable[Chunk]],
        emit: Emit,
    ) -> None:
        """Hold a full-duplex conversation until cancelled."""
        await self._move_for(speaking_profile("full_duplex", call.voice))
        engine, driver = await self.ready()
        assert not isinstance(driver, TextDriver)
        # The model may listen for minutes, so its delay counts from the chunk that it answers.
        heard_at = loop_time()
        has_answered = False

        async def timed_chunk() -> Chunk:
            nonlocal heard_at
            chunk = await next_chunk()
            heard_at = loop_time()
            return chunk

        def relay(event: Event) -> None:
            nonlocal has_answered
            if not has_answered and isinstance(event, TextDelta | AudioDelta):
                has_answered = True
                self._note_time(engine, "first_in_call", heard_at)
            emit(event)

        hold = partial(hold_call, driver, call, on_open)
        job = partial(self._meter(driver).call, call, hold, timed_chunk)
        if degeneration := await self._run(engine, driver, job, relay):
            raise degeneration

    @property
    def _held_seconds(self) -> float:
        return loop_time() - self._granted_at

    async def _acquire(self, *, returning: bool, suspect: bool = False) -> None:
        asked = loop_time()
        has_slept = False

        def on_wait(wait: Wait) -> None:
            nonlocal has_slept
            has_slept |= wait.why == "waking"
            if self._on_wait:
                self._on_wait(wait)

        try:
            self._grant = engine, _ = await self._queue.acquire(
                self._demand, on_wait, returning=returning, suspect=suspect
            )
        except SlotsDownError:
            self._queue = self._omni_queue
            self._grant = engine, _ = await self._queue.acquire(self._demand, on_wait)
        self._granted_at = loop_time()
        self._note_time(engine, "queue_wait", asked)
        if has_slept:
            self._note_time(engine, "waking", asked)

    def _meter(self, driver: AnyDriver) -> Meter:
        return Meter(self._demand.observer, driver.capabilities.vocabulary)

    def _queue_for(self, demand: Demand) -> EngineQueue:
        return (
            self._slots
            if self._slots is not None and self._slots.takes(demand)
            else self._omni_queue
        )

    def _note_time(self, engine: Engine, timing: Timing, since: float) -> None:
        seconds = loop_time() - since
        if timing == "first_text":
            engine.first_text_seconds.append(seconds)
        self._demand.observer.timed(engine.name, timing, seconds)

    async def _move_for(self, profile: Profile, prepared: Prepared | None = None) -> None:
        """A session gets its engine before its work is known, and another may suit that better."""
        self._demand = demand = replace(self._demand, profile=profile, prepared=prepared)
        if (queue := self._queue_for(demand)) is not self._queue:
            self.release()
            self._queue = queue
        if not self._grant:
            return
        engine, _ = self._grant
        if not engine.profile.serves(profile):
            self.release()
        elif self._queue.has_better_engine(demand, engine):
            self.release()
            await self._acquire(returning=True)

    async def _run(
        self, engine: Engine, driver: AnyDriver, job: _Job[Result], relay: Emit
    ) -> Result:
        leave = asyncio.Event()

        def emit(event: Event) -> None:
            if not leave.is_set():
                relay(event)

        work = asyncio.create_task(engine.guard(driver, job(emit, leave)))
        self._work = work
        work.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.wait([work])
        finally:
            leave.set()
        return work.result()

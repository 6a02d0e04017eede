"""The engines of one server, and the leases on them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from statistics import median
from typing import Any

from omni_ascend.engine.states import LOADED, PUBLIC_NAMES, State
from omni_ascend.engine.supervisor import Engine
from omni_ascend.engine.text.slots import Slot, TextEngine
from omni_ascend.errors import EngineError, RefusedError
from omni_ascend.pool.lease import Lease
from omni_ascend.pool.policy import Waiter
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.pool.queue import Demand, EngineQueue, OnWait
from omni_ascend.pool.slot_queue import SlotQueue
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.waiting import Wait, Why
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support.clock import loop_time


class Pool:
    def __init__(
        self, engines: Sequence[Engine], settings: Settings, text: TextEngine | None = None
    ) -> None:
        self._all_engines = engines
        self._settings = settings
        self.queue = EngineQueue(engines, settings)
        self.text_engine = text
        self._slots = SlotQueue(text, settings, lambda: self.warm) if text else None
        self._queues = [queue for queue in (self.queue, self._slots) if queue is not None]
        self.quarantine = Quarantine(loop_time)
        self.has_been_warm = False
        self._changed = asyncio.Event()
        for engine in (*engines, *([text, *text.slots] if text else ())):
            engine.on_change = self._engine_changed

    async def run(self) -> None:
        """Supervise the engines until cancelled. Raises when the last has failed for good."""
        async with asyncio.TaskGroup() as group:
            tasks = {engine: group.create_task(engine.run()) for engine in self._all_engines}
            needed = [task for engine, task in tasks.items() if not engine.is_spare]
            if self.text_engine:
                tasks[self.text_engine] = group.create_task(self.text_engine.run())
            await asyncio.wait(needed)
            for task in tasks.values():
                task.cancel()
        raise self.engines[0].last_error or EngineError("Every engine has failed.")

    @property
    def engines(self) -> list[Engine]:
        """The omni engines, without the spare ones that do not run."""
        return [e for e in self._all_engines if e.state not in (State.SPARE, State.RESTING)]

    @property
    def has_text_engine(self) -> bool:
        return bool(self.text_engine)

    @property
    def slots(self) -> list[Slot]:
        return self.text_engine.slots if self.text_engine else []

    @property
    def text_capabilities(self) -> Capabilities | None:
        """While the text engine takes turns."""
        is_open = self._slots is not None and self._slots.is_open
        return self.slots[0].capabilities if is_open else None

    @property
    def has_started(self) -> bool:
        """The text engine gets one try, so that the first users find what later ones will."""
        text = self.text_engine
        is_trying = text and text.state is State.STARTING and not text.last_error
        return self.has_been_warm and not self.has(State.STARTING) and not is_trying

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues))

    @property
    def engine_capabilities(self) -> list[Capabilities]:
        """Of each engine that may yet get a turn."""
        usable = [engine for engine in self.engines if engine.state is not State.FAILED]
        return [engine.capabilities for engine in usable or self.engines]

    @property
    def capabilities(self) -> Capabilities:
        """Of the ablest engine: for `status`, and to refuse at once what none of them can do."""
        return max(self.engine_capabilities, key=lambda each: (each.speech, each.recipe == "A"))

    @property
    def warm(self) -> bool:
        """Whether a client could be served without a wait for a load."""
        return self.has(*LOADED)

    @property
    def healthy(self) -> bool:
        """A server that sleeps must stay in its balancer, or nobody would wake it."""
        return self.warm or self.has(State.ASLEEP, State.WAKING)

    @property
    def reason_to_wait(self) -> Why:
        if self.warm:
            return "busy"
        if self.has(State.RELOADING):
            return "reloading"
        return "restarting" if self.has_been_warm else "loading"

    @property
    def idle(self) -> bool:
        states = {engine.state for engine in (*self.engines, *self.slots)}
        return not states & {State.LEASED, State.RELEASING} and not self._waits()

    def others_wait(self, caller: Caller) -> bool:
        """Whether another caller is queued, with no load under way for it."""
        return self.queue.others_wait(caller)

    def has(self, *states: State) -> bool:
        return any(engine.state in states for engine in self.engines)

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    @asynccontextmanager
    async def lease(self, demand: Demand, on_wait: OnWait | None = None) -> AsyncIterator[Lease]:
        """Wait for an engine. Leaving is instant; the engine winds down in the background."""
        if demand.profile.mode == "full_duplex" and self._settings.no_calls:
            raise RefusedError(
                "This server takes no full-duplex calls (--no-calls).",
                "Use turns, or another server.",
                reason=Reason.CALLS_DISABLED,
            )
        lease = Lease(demand, self.queue, self.quarantine, on_wait, self._slots)
        try:
            await lease.begin()
            yield lease
        finally:
            lease.release()

    def describe(self) -> list[dict[str, Any]]:
        """With a spare engine that rests after a failed start, so that the failure shows."""
        running = self.engines
        return [
            self._describe(engine)
            for engine in self._all_engines
            if engine in running or (engine.state is State.RESTING and engine.last_error)
        ] + [self._describe(slot) for slot in self.slots]

    def describe_waiting(self) -> list[dict[str, Any]]:
        waits = {waiter: wait or Wait("busy") for waiter, wait in self._waits().items()}
        return [
            {
                "caller": waiter.caller.name,
                "mode": waiter.profile.mode,
                "seconds": round(loop_time() - waiter.since),
                "why": wait.why,
                "position": wait.position,
                "expected_seconds": wait.seconds,
            }
            for waiter, wait in waits.items()
        ]

    def _waits(self) -> dict[Waiter, Wait | None]:
        return {waiter: wait for queue in self._queues for waiter, wait in queue.waits().items()}

    def _describe(self, engine: Engine) -> dict[str, Any]:
        is_omni = engine.capabilities.kind == "omni"
        recent = engine.first_text_seconds
        # Beside a planned reload, an old fault would read as its cause.
        error = None if engine.state is State.RELOADING else engine.last_error
        return {
            "name": engine.name,
            "kind": engine.capabilities.kind,
            "state": PUBLIC_NAMES[engine.state],
            "device": engine.launch.device,
            "pid": engine.pid,
            "restarts": engine.restarts,
            "reloads": engine.reloads,
            "spare": engine.is_spare,
            "mode": engine.profile.mode,
            "voice": engine.profile.voice_name,
            "caller": engine.holder and engine.holder.name,
            "recipe": engine.capabilities.recipe if is_omni and engine.driver else None,
            "skips_speech_wait": engine.driver.skips_speech_wait if engine.driver else None,
            "cache": engine.driver.cache_totals.describe() if engine.driver else None,
            "placement": engine.findings.placement,
            "first_text_ms": round(1000 * median(recent), 1) if recent else None,
            "warnings": engine.findings.warnings,
            "last_error": error and {"reason": error.reason, "message": str(error)},
        }

    def _engine_changed(self) -> None:
        self.has_been_warm |= self.warm
        for queue in self._queues:
            queue.dispatch()
        self._changed.set()
        self._changed = asyncio.Event()

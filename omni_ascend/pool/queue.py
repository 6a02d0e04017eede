"""Those who wait for an engine, and the carrying out of the policy's choices."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omni_ascend.engine.driver import Driver
from omni_ascend.engine.states import State
from omni_ascend.engine.supervisor import Engine
from omni_ascend.errors import BusyError, OmniError, UnavailableError
from omni_ascend.pool.policy import Demand, EngineView, assign
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

OnPosition = Callable[[int], None]
Grant = tuple[Engine, Driver]


@dataclass(eq=False)
class _Waiter:
    demand: Demand
    granted: asyncio.Future[Grant]
    deadline: asyncio.Timeout
    on_position: OnPosition | None
    position: int = 0


class EngineQueue:
    def __init__(self, engines: Sequence[Engine], settings: Settings) -> None:
        self._engines = engines
        self._settings = settings
        self._waiters: list[_Waiter] = []
        # Those for whom an engine is being reloaded have left the queue.
        self._reloads: dict[Engine, _Waiter] = {}
        self._dispatching = False

    def __len__(self) -> int:
        return len(self._waiters)

    def check_room(self) -> None:
        """Raise at once what a newcomer would be told."""
        if error := self._refusal():
            raise error
        places = self._settings.max_queue + self._count(State.RELEASING)
        if len(self) >= places and not self._count(State.IDLE):
            raise BusyError(
                f"The server is busy, and its queue of {self._settings.max_queue} is full "
                "(--max-queue).",
                "Try again shortly.",
                reason=Reason.QUEUE_FULL,
            )

    async def acquire(
        self, demand: Demand, on_position: OnPosition | None = None, *, again: bool = False
    ) -> Grant:
        """One who had an engine and asks `again` goes to the head of the queue."""
        if not again:
            self.check_room()
        granted: asyncio.Future[Grant] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(self._settings.max_wait) as deadline:
                waiter = _Waiter(demand, granted, deadline, on_position)
                self._waiters.insert(0 if again else len(self), waiter)
                self.dispatch()
                return await granted
        except (asyncio.CancelledError, TimeoutError) as error:
            if not granted.cancelled() and not granted.exception():
                engine, driver = granted.result()
                engine.release(driver)
            self.dispatch()
            if isinstance(error, TimeoutError):
                raise BusyError(
                    f"No engine came free within {self._settings.max_wait:g} s (--max-wait).",
                    "Try again later.",
                    reason=Reason.QUEUE_TIMEOUT,
                ) from None
            raise

    def dispatch(self) -> None:
        if self._dispatching:
            return  # the engines report the changes that we make
        self._dispatching = True
        try:
            self._finish_reloads()
            self._serve_waiters()
        finally:
            self._dispatching = False
        # One whose engine is only winding down has nobody ahead, and need not hear of a queue.
        for position, waiter in enumerate(self._waiters, 1 - self._count(State.RELEASING)):
            if waiter.on_position and 0 < position != waiter.position:
                waiter.position = position
                waiter.on_position(position)

    def _finish_reloads(self) -> None:
        for engine in [each for each in self._reloads if each.state is not State.RELOADING]:
            waiter = self._reloads.pop(engine)
            granted = waiter.granted
            if granted.done():
                continue
            if engine.state is State.IDLE:
                granted.set_result((engine, engine.lease(waiter.demand.caller)))
            else:
                granted.set_exception(engine.last_error or _no_engine())

    def _serve_waiters(self) -> None:
        waiters = [waiter for waiter in self._waiters if not waiter.granted.done()]
        self._waiters = list(waiters)
        if error := self._refusal():
            for waiter in waiters:
                waiter.granted.set_exception(error)
            self._waiters.clear()
            return
        views = [EngineView(engine.state, engine.mode) for engine in self._engines]
        for place, index in assign([waiter.demand for waiter in waiters], views):
            waiter, engine = waiters[place], self._engines[index]
            self._waiters.remove(waiter)
            if engine.mode == waiter.demand.mode:
                waiter.granted.set_result((engine, engine.lease(waiter.demand.caller)))
            else:
                if not waiter.deadline.expired():
                    waiter.deadline.reschedule(None)  # a load has its own limit
                self._reloads[engine] = waiter
                engine.reload(waiter.demand.mode)

    def _count(self, state: State) -> int:
        return sum(engine.state is state for engine in self._engines)

    def _refusal(self) -> OmniError | None:
        if alive := [e for e in self._engines if e.state not in (State.FAILED, State.STOPPED)]:
            return alive[0].blocked_by if all(engine.blocked_by for engine in alive) else None
        return _no_engine()


def _no_engine() -> UnavailableError:
    return UnavailableError(
        "No engine is running.", "See `omni-ascend status` on the server.", reason=Reason.NO_ENGINE
    )

"""Those who wait for an engine, and the carrying out of the policy's choices."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omni_ascend.engine.driver import Driver
from omni_ascend.engine.states import LOADED, LOADING, State
from omni_ascend.engine.supervisor import Engine
from omni_ascend.engine.voice_folder import voice_gone
from omni_ascend.errors import BusyError, OmniError, UnavailableError
from omni_ascend.pool.observer import Observer
from omni_ascend.pool.policy import EngineView, Policy, Waiter, displaced_by
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.voices import Profile
from omni_ascend.protocol.waiting import Wait
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

OnWait = Callable[[Wait], None]
Grant = tuple[Engine, Driver]
# The policy's preferences run out with time alone.
_REVIEW_SECONDS = 0.25


@dataclass(frozen=True)
class Demand:
    caller: Caller
    profile: Profile
    # None until a session's first input is known, and for a call.
    prepared: Prepared | None
    observer: Observer

    def continues_on(self, engine: Engine) -> bool:
        """Whether the engine holds the start of its turn."""
        driver = engine.driver
        return bool(driver and self.prepared and driver.continues(self.caller, self.prepared))


@dataclass
class _Ticket:
    demand: Demand
    granted: asyncio.Future[Grant]
    deadline: asyncio.Timeout
    on_wait: OnWait | None
    position: int = 0

    def set_deadline(self, seconds: float | None) -> None:
        if not self.deadline.expired():
            now = asyncio.get_running_loop().time()
            self.deadline.reschedule(None if seconds is None else now + seconds)


class EngineQueue:
    def __init__(self, engines: Sequence[Engine], settings: Settings) -> None:
        self.policy = Policy()
        self._engines = engines
        self._settings = settings
        self._tickets: dict[Waiter, _Ticket] = {}
        # Those for whom an engine is being loaded have left the queue.
        self._loads: dict[Engine, tuple[Waiter, _Ticket]] = {}
        self._dispatching = False
        self._review: asyncio.TimerHandle | None = None
        self._somebody_waits = asyncio.Event()

    def __len__(self) -> int:
        return len(self._tickets)

    def in_turn(self) -> list[Waiter]:
        return self.policy.in_turn(list(self._tickets))

    async def until_somebody_waits(self) -> None:
        while not self:
            await self._somebody_waits.wait()

    def check_room(self, caller: Caller) -> Waiter | None:
        """Raise at once what a newcomer would be told, or return who would give way to it."""
        if error := self._refusal():
            raise error
        places = self._settings.max_queue + self._count(State.RELEASING)
        if len(self) < places or (self._count(State.IDLE) and not self):
            return None
        if displaced := displaced_by(caller, list(self._tickets)):
            return displaced
        raise self.full_error()

    async def acquire(
        self,
        demand: Demand,
        on_wait: OnWait | None = None,
        *,
        returning: bool = False,
        suspect: bool = False,
    ) -> Grant:
        self.dispatch()  # drops those who have left
        if not returning and (displaced := self.check_room(demand.caller)):
            self._tickets.pop(displaced).granted.set_exception(self.full_error())
        waiter = Waiter(demand.caller, demand.profile, time.monotonic(), suspect, returning)
        granted: asyncio.Future[Grant] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(self._settings.max_wait) as deadline:
                self._tickets[waiter] = _Ticket(demand, granted, deadline, on_wait)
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

    def has_free_holder(self, demand: Demand) -> bool:
        free = (e for e in self._engines if e.state in (State.IDLE, State.RELEASING))
        return any(demand.continues_on(engine) for engine in free)

    def dispatch(self) -> None:
        if self._dispatching:
            return  # the engines report the changes that we make
        self._dispatching = True
        try:
            self._finish_loads()
            self._serve_waiters()
        finally:
            self._dispatching = False
        self._tell_positions()
        if self._review:
            self._review.cancel()
        if self:
            self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self.dispatch)
            self._somebody_waits.set()
        else:
            self._somebody_waits.clear()

    def _finish_loads(self) -> None:
        for engine in [each for each in self._loads if each.state is not State.RELOADING]:
            waiter, ticket = self._loads.pop(engine)
            if ticket.granted.done():
                continue
            if engine.state is State.IDLE:
                ticket.granted.set_result((engine, engine.lease(waiter.caller)))
            elif engine.is_spare:
                self._tickets[waiter] = ticket  # another engine can still be reloaded for it
                ticket.set_deadline(self._settings.max_wait)
            else:
                ticket.granted.set_exception(engine.last_error or _no_engine())

    def _serve_waiters(self) -> None:
        self._tickets = {w: each for w, each in self._tickets.items() if not each.granted.done()}
        if error := self._refusal():
            while self._tickets:
                self._tickets.popitem()[1].granted.set_exception(error)
        while self._tickets and (self._count(State.IDLE) or self._count(State.SPARE)):
            views = {self._view(engine): engine for engine in self._engines}
            choice = self.policy.choose(list(self._tickets), list(views), time.monotonic())
            if not choice:
                return
            waiter, engine = choice[0], views[choice[1]]
            ticket = self._tickets.pop(waiter)
            if engine.state is State.IDLE and engine.profile.serves(waiter.profile):
                ticket.granted.set_result((engine, engine.lease(waiter.caller)))
            elif not engine.has_files_for(waiter.profile):
                ticket.granted.set_exception(voice_gone())
            else:
                ticket.set_deadline(None)  # a load has its own limit
                self._loads[engine] = waiter, ticket
                engine.reload(waiter.profile)

    def _view(self, engine: Engine) -> EngineView:
        continued = (w for w, ticket in self._tickets.items() if ticket.demand.continues_on(engine))
        return EngineView(
            engine.state, engine.profile, engine.load_seconds, engine.used_at, frozenset(continued)
        )

    def _tell_positions(self) -> None:
        # One whose engine is only winding down has nobody ahead, and need not hear of a queue.
        for position, waiter in enumerate(self.in_turn(), 1 - self._count(State.RELEASING)):
            ticket = self._tickets[waiter]
            if ticket.on_wait and 0 < position != ticket.position:
                ticket.position = position
                ticket.on_wait(Wait("busy", position))

    def _count(self, state: State) -> int:
        return sum(engine.state is state for engine in self._engines)

    def full_error(self) -> BusyError:
        return BusyError(
            f"The server is busy, and its queue of {self._settings.max_queue} is full "
            "(--max-queue).",
            "Try again shortly.",
            reason=Reason.QUEUE_FULL,
        )

    def _refusal(self) -> OmniError | None:
        if alive := [engine for engine in self._engines if engine.state in LOADED + LOADING]:
            return alive[0].blocked_by if all(engine.blocked_by for engine in alive) else None
        return _no_engine()


def _no_engine() -> UnavailableError:
    return UnavailableError(
        "No engine is running.", "See `omni-ascend status` on the server.", reason=Reason.NO_ENGINE
    )

"""Those who wait for an engine, and the carrying out of the policy's choices."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omni_ascend.engine.program import AnyDriver
from omni_ascend.engine.states import LOADED, LOADING, State
from omni_ascend.engine.supervisor import Engine
from omni_ascend.errors import BusyError, OmniError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.pool.observer import Observer
from omni_ascend.pool.policy import (
    EngineView,
    Policy,
    Use,
    Waiter,
    able_engines,
    displaced_by,
    wait_for_load,
)
from omni_ascend.pool.quarantine import BadVoices
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.voices import Profile
from omni_ascend.protocol.waiting import Wait
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support.clock import loop_time

OnWait = Callable[[Wait], None]
Grant = tuple[Engine, AnyDriver]
# The policy's preferences run out with time alone.
_REVIEW_SECONDS = 0.25
# A load goes on for this long after its caller has left, who may be trying again.
ABANDON_SECONDS = 2
_WANTED_LOADS = (State.RELOADING, State.WAKING)
_ALIVE = (*LOADED, *LOADING, State.ASLEEP)


@dataclass(frozen=True)
class Demand:
    caller: Caller
    profile: Profile
    # None until a session's first input is known, and for a call.
    prepared: Prepared | None
    observer: Observer
    background: bool = False
    user: str = ""

    @property
    def is_job(self) -> bool:
        """Somebody is on the line in a call, however it is marked."""
        return self.background and self.profile.mode == "turn_based"

    @property
    def use(self) -> Use:
        if self.is_job:
            return "job"
        has_history = self.prepared and len(self.prepared.turn.messages) > 1
        return "conversation" if has_history else "question"

    def suits(self, engine: Capabilities) -> bool:
        if self.prepared:
            return self.prepared.suits(engine)
        return engine.speech or self.profile.voice is None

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
    # Why it waits, as it was last told.
    wait: Wait | None = None

    def tell(self, wait: Wait) -> None:
        before, self.wait = self.wait, wait
        is_news = not before or (before.why, before.position) != (wait.why, wait.position)
        if self.on_wait and is_news:
            try:
                self.on_wait(wait)
            except Exception as error:
                self.fail(error)

    def continues_on(self, engine: Engine) -> bool:
        try:
            return self.demand.continues_on(engine)
        except Exception as error:
            self.fail(error)
            return False

    def fail(self, error: Exception) -> None:
        """What goes wrong on one request's behalf ends that request, and not the dispatch."""
        if not self.granted.done():
            self.granted.set_exception(error)

    def set_deadline(self, seconds: float | None) -> None:
        if not self.deadline.expired():
            self.deadline.reschedule(None if seconds is None else loop_time() + seconds)


@dataclass
class _Load:
    waiter: Waiter
    ticket: _Ticket
    # Since when nobody has waited for it.
    unwanted_since: float = math.inf


class EngineQueue:
    def __init__(self, engines: Sequence[Engine], settings: Settings) -> None:
        self.policy = Policy(settings.max_calls_per_caller)
        self._engines = engines
        self._settings = settings
        self._tickets: dict[Waiter, _Ticket] = {}
        # Those for whom an engine is being loaded have left the queue.
        self._loads: dict[Engine, _Load] = {}
        self._uses: dict[Engine, Use] = {}
        self._bad_voices = BadVoices(loop_time)
        self._dispatching = False
        self._review: asyncio.TimerHandle | None = None
        self._somebody_waits = asyncio.Event()

    def __len__(self) -> int:
        return len(self._tickets)

    def waits(self) -> dict[Waiter, Wait | None]:
        """Why each one waits: those whose load is under way, and then the queue in turn."""
        views = list(self._views())
        loading: dict[Waiter, Wait | None] = {
            load.waiter: wait_for_load(engine.state, views)
            for engine, load in self._loads.items()
            if not load.ticket.granted.done() and engine.state in LOADING
        }
        return loading | self.policy.explain(list(self._tickets), views, loop_time())

    def others_wait(self, caller: Caller) -> bool:
        return any(
            waiter.caller != caller and ticket.wait and ticket.wait.why in ("busy", "held")
            for waiter, ticket in self._tickets.items()
            if not waiter.gives_way
        )

    async def until_somebody_waits(self) -> None:
        while not self:
            await self._somebody_waits.wait()

    def check_room(
        self, caller: Caller, *, background: bool = False, user: str = ""
    ) -> Waiter | None:
        """Raise at once what a newcomer would be told, or return who would give way to it."""
        if error := self._refusal():
            raise error
        places = self._settings.max_queue + self._count(State.RELEASING)
        if len(self) < places or (self._count(State.IDLE, State.ASLEEP) and not self):
            return None
        if displaced := displaced_by(caller, list(self._tickets), background=background, user=user):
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
        caller, background, user = demand.caller, demand.is_job, demand.user
        if not returning and (
            displaced := self.check_room(caller, background=background, user=user)
        ):
            self._tickets.pop(displaced).fail(self.full_error())
        waiter = Waiter(
            caller,
            demand.profile,
            loop_time(),
            suspect,
            returning,
            demand.suits,
            background=background,
            user=user,
        )
        granted: asyncio.Future[Grant] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(self._settings.max_wait) as deadline:
                self._tickets[waiter] = ticket = _Ticket(demand, granted, deadline, on_wait)
                self.dispatch()
                return await granted
        except (asyncio.CancelledError, TimeoutError) as error:
            if not granted.cancelled() and not granted.exception():
                engine, driver = granted.result()
                engine.release(driver)
            self.dispatch()
            if isinstance(error, TimeoutError):
                raise BusyError(
                    phrase(
                        "No engine came free within {max_wait:g} s (--max-wait).",
                        max_wait=self._settings.max_wait,
                    ),
                    f"{ticket.wait.reason()} Try again later."
                    if ticket.wait
                    else "Try again later.",
                    reason=Reason.QUEUE_TIMEOUT,
                ) from None
            raise

    def has_better_engine(self, demand: Demand, held: Engine) -> bool:
        """For a session that got its engine before its work was known."""
        if not demand.suits(held.capabilities):
            return any(v.is_alive and demand.suits(v.capabilities) for v in self._views())
        free = (e for e in self._engines if e.state in (State.IDLE, State.RELEASING))
        return any(demand.continues_on(e) for e in free) and not demand.continues_on(held)

    def dispatch(self) -> None:
        if self._dispatching:
            return  # the engines report the changes that we make
        self._dispatching = True
        try:
            self._finish_loads()
            self._refuse_the_hopeless()
            if jobs := [waiter for waiter in self._still_waiting() if waiter.background]:
                self.policy.review_jobs(jobs, list(self._views()), loop_time())
            self._serve_waiters()
            self._abandon_loads()
            self._tell_waits()
        finally:
            self._dispatching = False
            if self._review:
                self._review.cancel()
            if self or any(load.ticket.granted.done() for load in self._loads.values()):
                self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self.dispatch)
            if self:
                self._somebody_waits.set()
            else:
                self._somebody_waits.clear()

    def _finish_loads(self) -> None:
        for engine in [each for each in self._loads if each.state not in _WANTED_LOADS]:
            load = self._loads.pop(engine)
            waiter, ticket, error = load.waiter, load.ticket, engine.last_error
            loaded = engine.state is State.IDLE and engine.profile.serves(waiter.profile)
            if loaded:
                self._bad_voices.note_success(waiter.profile)
            elif error and error.reason != Reason.NPU_MEMORY_TAKEN:
                self._bad_voices.note_failure(waiter.profile, error)
            if ticket.granted.done():
                continue
            if loaded and waiter.suits(engine.capabilities):
                ticket.granted.set_result((engine, engine.lease(waiter.caller)))
            elif (
                loaded
                or engine.state is State.ASLEEP
                or (engine.is_spare and engine.state is not State.IDLE)
            ):
                self._tickets[waiter] = ticket  # another engine may do better
                ticket.set_deadline(self._settings.max_wait)
            else:
                ticket.fail(error or _no_engine())

    def _refuse_the_hopeless(self) -> None:
        refusal = self._refusal() if self._tickets else None
        for waiter, ticket in self._tickets.items():
            if refusal:
                ticket.fail(refusal)
            elif (error := self._bad_voices.refusal(waiter.profile)) and not self._fits(waiter):
                ticket.fail(error)

    def _serve_waiters(self) -> None:
        while self._still_waiting() and any(
            engine.state in (State.IDLE, State.SPARE, State.ASLEEP) or engine.can_change_its_load
            for engine in self._engines
        ):
            views = self._views(with_contexts=True)
            waiters = self._still_waiting()
            if not (choice := self.policy.choose(waiters, list(views), loop_time())):
                return
            waiter, view = choice
            engine, ticket = views[view], self._tickets[waiter]
            if not view.fits(waiter) and (error := self._obstacle(engine, waiter.profile)):
                waiter.may_load = False
                if not self._fits(waiter):
                    ticket.fail(error)
                continue
            self.policy.note_served(waiter, view, waiters, loop_time())
            del self._tickets[waiter]
            self._uses[engine] = ticket.demand.use
            if view.fits(waiter):
                ticket.granted.set_result((engine, engine.lease(waiter.caller)))
            else:
                ticket.set_deadline(None)  # a load has its own limit
                self._loads[engine] = _Load(waiter, ticket)
                engine.reload(waiter.profile)

    def _still_waiting(self) -> list[Waiter]:
        self._tickets = {w: each for w, each in self._tickets.items() if not each.granted.done()}
        return list(self._tickets)

    def _fits(self, waiter: Waiter) -> bool:
        """Whether it could be served without a load of its own."""
        return any(view.fits(waiter) for view in able_engines(waiter, list(self._views())))

    def _obstacle(self, engine: Engine, profile: Profile) -> Exception | None:
        try:
            return self._bad_voices.refusal(profile) or engine.obstacle_to_loading(profile)
        except Exception as error:
            return error

    def _abandon_loads(self) -> None:
        for engine, load in list(self._loads.items()):
            is_wanted = any(engine.profile.serves(waiter.profile) for waiter in self._tickets)
            if is_wanted or not load.ticket.granted.done():
                load.unwanted_since = math.inf
                continue
            load.unwanted_since = min(load.unwanted_since, loop_time())
            if loop_time() - load.unwanted_since >= ABANDON_SECONDS and engine.can_change_its_load:
                del self._loads[engine]
                engine.abandon_load()

    def _views(self, *, with_contexts: bool = False) -> dict[EngineView, Engine]:
        tickets = self._tickets.items() if with_contexts else ()
        return {
            EngineView(
                engine.state,
                engine.profile,
                engine.capabilities,
                engine.load_seconds,
                engine.used_at,
                frozenset(waiter for waiter, ticket in tickets if ticket.continues_on(engine)),
                self._caller_of(engine),
                engine.can_change_its_load,
                engine.state is State.ASLEEP and not engine.blocked_by,
                self._uses.get(engine),
            ): engine
            for engine in self._engines
        }

    def _caller_of(self, engine: Engine) -> Caller | None:
        load = self._loads.get(engine)
        return load.waiter.caller if load and not load.ticket.granted.done() else engine.holder

    def _tell_waits(self) -> None:
        tickets = self._tickets | {load.waiter: load.ticket for load in self._loads.values()}
        for waiter, wait in self.waits().items() if tickets else ():
            if wait:
                tickets[waiter].tell(wait)

    def _count(self, *states: State) -> int:
        return sum(engine.state in states for engine in self._engines)

    def full_error(self) -> BusyError:
        return BusyError(
            phrase(
                "The server is busy, and its queue of {max_queue} is full (--max-queue).",
                max_queue=self._settings.max_queue,
            ),
            "Try again shortly.",
            reason=Reason.QUEUE_FULL,
        )

    def _refusal(self) -> OmniError | None:
        if alive := [engine for engine in self._engines if engine.state in _ALIVE]:
            return alive[0].blocked_by if all(engine.blocked_by for engine in alive) else None
        return _no_engine()


def _no_engine() -> UnavailableError:
    return UnavailableError(
        "No engine is running.", "See `omni-ascend status` on the server.", reason=Reason.NO_ENGINE
    )

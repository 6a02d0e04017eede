"""Which waiter gets which engine. No I/O and no clock: the queue carries it out.

Callers take turns, and each one's requests keep their order. Among the engines that can do its
work, a request prefers the one that holds its context, then one with its profile, then one that
sleeps, then a spare one, and reloads an engine last. Each preference gives way after a bounded time
or number of turns, so nobody starves.

The users of one caller take turns within its share. The turns of jobs wait behind all people, until
jobs have gone so long without an engine that one of their turns falls due.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from omni_ascend.engine.states import LOADED, LOADING, State
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.turn import Mode
from omni_ascend.protocol.voices import DEFAULT_PROFILE, Profile
from omni_ascend.protocol.waiting import Wait, Why

# How long a follow-up waits for the engine that holds its context, while another is idle.
_CONTEXT_WAIT_SECONDS = 2
# Requests that need no reload may pass one that does, for as long as a load takes or this often;
# but not those of another caller who has had a turn since it came.
MOST_PASSES = 3
# While others use the server, one caller's reloads are this many load times apart.
# Going back to the default profile is nobody's reload: somebody else made it necessary.
_LOADS_BETWEEN_RELOADS = 5
# A second call waits this long before it takes the last engine that serves chat.
_LAST_ENGINE_SECONDS = 30
# How long people can keep all jobs from the engines.
_JOBS_WAIT_SECONDS = 30
# How long jobs leave a conversation's engine alone, if they have another.
_IN_USE_SECONDS = 30
_WIND_DOWN_SECONDS = 5
_FORGET_SECONDS = 3600
_WHY_LOADING: dict[State, Why] = {
    State.STARTING: "loading",
    State.RELOADING: "reloading",
    State.RESTARTING: "restarting",
    State.WAKING: "waking",
}


# What an engine's latest lease was for. A conversation is a person's turn that has a history.
Use = Literal["question", "conversation", "job"]
# Of the context that it has left there.
_WORTH: dict[Use | None, int] = {None: 0, "job": 0, "question": 1, "conversation": 1}
# A caller's jobs take turns apart from its people, and so cost them nothing.
_Share = tuple[Caller, bool]
Party = TypeVar("Party", bound=Hashable)


@dataclass(eq=False)
class Waiter:
    caller: Caller
    profile: Profile
    since: float
    # Its engine died under it, perhaps because of it.
    suspect: bool = False
    # It lost its engine through no fault of its own, and so goes first.
    returning: bool = False
    suits: Callable[[Capabilities], bool] = lambda _: True
    # False once a load for it has proved impossible: it then waits for an engine that fits.
    may_load: bool = True
    passes: int = 0
    # A turn of a job.
    background: bool = False
    # One of the many people whom its caller, an app, serves.
    user: str = ""
    # Since when a job's turn stands in line like a person's.
    due_since: float | None = None

    @property
    def gives_way(self) -> bool:
        return self.background and self.due_since is None and not self.returning

    @property
    def share(self) -> _Share:
        return self.caller, self.background


@dataclass(frozen=True, eq=False)
class EngineView:
    state: State
    profile: Profile
    capabilities: Capabilities
    load_seconds: float = 0
    idle_since: float = 0
    # The waiters whose turns extend the context that it holds.
    continues: frozenset[Waiter] = frozenset()
    # Who holds it, or waits for its load.
    caller: Caller | None = None
    can_change_its_load: bool = False
    # It sleeps, and has not just failed to wake.
    can_wake: bool = False
    use: Use | None = None

    @property
    def is_alive(self) -> bool:
        return self.state in LOADED or self.state in LOADING

    @property
    def is_free(self) -> bool:
        """Whether a reload would take it from nobody."""
        return self.state is State.IDLE or (self.can_change_its_load and not self.caller)

    def fits(self, waiter: Waiter) -> bool:
        return self.is_alive and self.profile.serves(waiter.profile)


class Policy:
    def __init__(self, max_calls_per_caller: int) -> None:
        self._max_calls = max_calls_per_caller
        self._served_at: dict[_Share, float] = {}
        self._reloaded_at: dict[_Share, float] = {}
        # Only of users who are still waiting.
        self._user_served_at: dict[tuple[_Share, str], float] = {}
        self._job_in_hand_at = -math.inf
        self._usual_hold: dict[Mode, float] = {"turn_based": 1, "full_duplex": 60}

    def note_hold(self, mode: Mode, seconds: float) -> None:
        self._usual_hold[mode] += (seconds - self._usual_hold[mode]) / 4

    def review_jobs(
        self, jobs: Sequence[Waiter], engines: Sequence[EngineView], now: float
    ) -> None:
        """While `jobs` wait, call it before `choose` and whenever an engine is released."""
        if any(e.use == "job" and (e.caller or e.state is State.RELEASING) for e in engines):
            self._job_in_hand_at = now
        if all(job.gives_way for job in jobs):
            stalled_since = max(self._job_in_hand_at, min(job.since for job in jobs))
            if now - stalled_since >= _JOBS_WAIT_SECONDS:
                self.in_turn(jobs)[0].due_since = now

    def in_turn(self, waiters: Sequence[Waiter]) -> list[Waiter]:
        """Everyone's first request, by how long its caller has gone unserved; then the second."""
        by_arrival = sorted(waiters, key=lambda each: (not each.returning, each.since))
        line = _by_turns(by_arrival, lambda waiter: waiter.share, self._served_at)
        if not any(waiter.user for waiter in line):
            return line
        # A share keeps its places in the line, and its users take turns in them.
        shares: dict[_Share, list[Waiter]] = defaultdict(list)
        for waiter in _by_turns(by_arrival, lambda w: (w.share, w.user), self._user_served_at):
            shares[waiter.share].append(waiter)
        return [shares[waiter.share].pop(0) for waiter in line]

    def choose(
        self, waiters: Sequence[Waiter], engines: Sequence[EngineView], now: float
    ) -> tuple[Waiter, EngineView] | None:
        """The next pair to serve. The engine may first need a start or a reload."""
        line = self._line(waiters, engines)
        for place, waiter in enumerate(line):
            able = able_engines(waiter, engines)
            if engine := _fitting_engine(waiter, able, now) or self._engine_to_load(
                line, place, able, now
            ):
                return waiter, engine
        return None

    def note_served(
        self, waiter: Waiter, engine: EngineView, waiters: Sequence[Waiter], now: float
    ) -> None:
        """A choice among `waiters` is carried out."""
        line = self.in_turn(waiters)
        for other in line[: line.index(waiter)]:
            other.passes += 1
        self._served_at[waiter.share] = self._user_served_at[waiter.share, waiter.user] = now
        users = {(other.share, other.user) for other in waiters if other is not waiter}
        self._user_served_at = {u: then for u, then in self._user_served_at.items() if u in users}
        if engine.is_free and not engine.fits(waiter) and not _wants_default(waiter):
            self._reloaded_at[waiter.share] = now
        for times in (self._served_at, self._reloaded_at):
            for share in [each for each, then in times.items() if then < now - _FORGET_SECONDS]:
                del times[share]

    def explain(
        self, waiters: Sequence[Waiter], engines: Sequence[EngineView], now: float
    ) -> dict[Waiter, Wait | None]:
        """In turn. None is for one whose engine is only winding down: it has nobody ahead."""
        line = self.in_turn(waiters)
        waits: dict[Waiter, Wait | None] = {}
        unclaimed = [engine for engine in engines if not engine.caller]
        position = 0
        for waiter in line:
            able = [engine for engine in able_engines(waiter, engines) if engine.is_alive]
            fitting = [engine for engine in able if engine.fits(waiter)]
            hold = self._held_until(waiter, line, able, now) - now
            is_held = hold > 0 and (not fitting or any(engine.is_free for engine in able))
            # The engine that it will get next, if that is on its way.
            hopes = fitting or ([] if is_held else able)
            coming = min(
                (e for e in hopes if e in unclaimed and e.state is not State.IDLE),
                key=lambda engine: engine.state is not State.RELEASING,
                default=None,
            )
            if coming:
                unclaimed.remove(coming)
                if coming.state is State.RELEASING:
                    waits[waiter] = None
                    continue
            position += 1
            if not coming and is_held:
                waits[waiter] = Wait("held", position, math.ceil(hold))
            elif coming or (hopes and all(engine.state in LOADING for engine in hopes)):
                waits[waiter] = wait_for_load((coming or hopes[0]).state, engines, position)
            else:
                waits[waiter] = Wait("busy", position)
        return waits

    def _line(self, waiters: Sequence[Waiter], engines: Sequence[EngineView]) -> list[Waiter]:
        """In turn, and without those who may have no engine for now."""
        loaded = sum(engine.state in LOADED for engine in engines)
        alive = sum(engine.is_alive for engine in engines)
        # A second crash must not take the last working engine.
        line = [w for w in self.in_turn(waiters) if not (w.suspect and loaded < min(2, alive))]
        calls = Counter(e.caller for e in engines if e.profile.mode == "full_duplex")
        modest = [
            w for w in line if w.profile.mode != "full_duplex" or calls[w.caller] < self._max_calls
        ]
        waiting = {waiter.caller for waiter in modest if not waiter.gives_way}
        return [w for w in line if w in modest or waiting <= {w.caller}]

    def _engine_to_load(
        self, line: Sequence[Waiter], place: int, engines: Sequence[EngineView], now: float
    ) -> EngineView | None:
        waiter = line[place]
        spare = [engine for engine in engines if engine.state is State.SPARE]
        free = [engine for engine in engines if engine.is_free and not engine.fits(waiter)]
        asleep = [engine for engine in engines if engine.can_wake]
        if not (spare or free or asleep):
            return None
        load, waited = _usual_load(engines), now - waiter.since
        fitting = [engine for engine in engines if engine.fits(waiter)]
        if fitting and not waiter.may_load:
            return None
        if fitting and self._waiting_is_quicker(line[: place + 1], fitting, load, waited):
            return None
        if asleep:
            return asleep[0]
        if spare and not (fitting and waiter.profile.mode == "turn_based"):
            return spare[0]
        if self._held_until(waiter, line, engines, now) > now:
            return None
        first = [
            *line[:place],
            *(w for w in line[place + 1 :] if self._may_pass(w, waiter, load, now)),
        ]
        free = [e for e in free if not any(e.fits(w) and w.suits(e.capabilities) for w in first)]
        return min(free, key=lambda engine: engine.idle_since, default=None)

    def _may_pass(self, other: Waiter, waiter: Waiter, load: float, now: float) -> bool:
        if other.background and not waiter.gives_way:
            return False
        has_had_a_turn = self._served_at.get(other.share, waiter.since) > waiter.since
        if has_had_a_turn and other.share != waiter.share:
            return False
        return now - waiter.since < load or waiter.passes < MOST_PASSES

    def _waiting_is_quicker(
        self, line: Sequence[Waiter], fitting: Sequence[EngineView], load: float, waited: float
    ) -> bool:
        """For the last in `line`. The estimate is trusted for as long as a load would take."""
        mode = line[-1].profile.mode
        ahead = sum(other.profile.mode == mode for other in line[:-1])
        if sum(engine.state is not State.LEASED for engine in fitting) > ahead:
            return waited < load + _WIND_DOWN_SECONDS
        return waited < load and (ahead + 1) * self._usual_hold[mode] / len(fitting) < load

    def _held_until(
        self, waiter: Waiter, line: Sequence[Waiter], engines: Sequence[EngineView], now: float
    ) -> float:
        """Until when no engine is reloaded for it, for the sake of others."""
        until = now
        if waiter.profile.mode == "full_duplex" and any(e.fits(waiter) for e in engines):
            for_chat = [e for e in engines if e.state in LOADED and e.profile.mode == "turn_based"]
            if len(for_chat) == 1:
                until = waiter.since + _LAST_ENGINE_SECONDS
        if waiter.share in self._reloaded_at and not _wants_default(waiter):
            gap = _LOADS_BETWEEN_RELOADS * _usual_load(engines)
            active = {share for share, served in self._served_at.items() if served > now - gap}
            others = (active | {other.share for other in line}) - {waiter.share}
            # No person is held back for the sake of a job.
            if any(waiter.background or not is_job for _, is_job in others):
                until = max(until, self._reloaded_at[waiter.share] + gap)
        return until


def _by_turns(
    by_arrival: Sequence[Waiter], party: Callable[[Waiter], Party], served_at: Mapping[Party, float]
) -> list[Waiter]:
    counts: Counter[Party] = Counter()
    places = {}
    for waiter in by_arrival:
        count = counts[party(waiter)]
        unserved_since = max(waiter.since, served_at.get(party(waiter), waiter.since))
        if waiter.due_since is not None:
            count, unserved_since = 0, waiter.due_since
        places[waiter] = (not waiter.returning, waiter.gives_way, count, unserved_since)
        counts[party(waiter)] += 1
    return sorted(places, key=places.__getitem__)


def able_engines(waiter: Waiter, engines: Sequence[EngineView]) -> Sequence[EngineView]:
    """If none that runs can do its work, any may tell it so by name."""
    able = [engine for engine in engines if waiter.suits(engine.capabilities)]
    return able if any(engine.is_alive or engine.can_wake for engine in able) else engines


def wait_for_load(state: State, engines: Sequence[EngineView], position: int = 1) -> Wait:
    return Wait(_WHY_LOADING[state], position, round(_usual_load(engines)) or None)


def _usual_load(engines: Sequence[EngineView]) -> float:
    return max((engine.load_seconds for engine in engines), default=0)


def _wants_default(waiter: Waiter) -> bool:
    return DEFAULT_PROFILE.serves(waiter.profile)


def _fitting_engine(waiter: Waiter, engines: Sequence[EngineView], now: float) -> EngineView | None:
    fitting = [engine for engine in engines if engine.fits(waiter)]
    holders = {engine.state for engine in fitting if waiter in engine.continues}
    if holders == {State.RELEASING} and now - waiter.since < _CONTEXT_WAIT_SECONDS:
        return None

    def preference(engine: EngineView) -> tuple[bool, bool, int, float]:
        # The context that is given up is the one least likely to be wanted again.
        worth = _WORTH[engine.use]
        return waiter not in engine.continues, bool(engine.continues), worth, engine.idle_since

    idle = [engine for engine in fitting if engine.state is State.IDLE]
    if waiter.gives_way:
        has_other = any(e.use != "conversation" and e.state in LOADED for e in fitting)
        respite = _IN_USE_SECONDS if has_other else _CONTEXT_WAIT_SECONDS
        idle = [e for e in idle if e.use != "conversation" or now - e.idle_since >= respite]
    return min(idle, key=preference, default=None)


def displaced_by(
    caller: Caller, waiters: Sequence[Waiter], *, background: bool = False, user: str = ""
) -> Waiter | None:
    """In a full queue, who gives way: a job to a person, or else one far above its share."""
    if not background and (jobs := [waiter for waiter in waiters if waiter.gives_way]):
        return _newest(_largest_group(jobs, lambda waiter: waiter.caller))
    equals = [waiter for waiter in waiters if waiter.background == background]
    own = [waiter for waiter in equals if waiter.caller == caller]
    greediest = _largest_group(equals, lambda waiter: waiter.caller)
    if len(greediest) > len(own) + 1:
        return _newest(_largest_group(greediest, lambda waiter: waiter.user))
    greediest = _largest_group(own, lambda waiter: waiter.user)
    return _newest(greediest) if len(greediest) > sum(w.user == user for w in own) + 1 else None


def _largest_group(waiters: Sequence[Waiter], party: Callable[[Waiter], Hashable]) -> list[Waiter]:
    counts = Counter(map(party, waiters))
    largest = max(counts, key=counts.__getitem__, default=None)
    return [waiter for waiter in waiters if party(waiter) == largest]


def _newest(waiters: Sequence[Waiter]) -> Waiter:
    return max(waiters, key=lambda waiter: waiter.since)

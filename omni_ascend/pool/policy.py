"""Which waiter gets which engine. No I/O and no clock: the queue carries it out.

Callers take turns, and each one's requests keep their order. A request prefers the engine that
holds its context, then one with its profile, then a spare one, and reloads an engine last. Each
preference gives way after a bounded time or number of turns, so nobody starves.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from omni_ascend.engine.states import LOADED, LOADING, State
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.turn import Mode
from omni_ascend.protocol.voices import Profile

# How long a follow-up waits for the engine that holds its context, while another is idle.
_CONTEXT_WAIT_SECONDS = 2
# Requests that need no reload may pass one that does, for as long as a load takes or this often.
MOST_PASSES = 3
# While others use the server, one caller's reloads are this many load times apart.
_LOADS_BETWEEN_RELOADS = 5
# A second call waits this long before it takes the last engine that serves chat.
_LAST_ENGINE_SECONDS = 30
_WIND_DOWN_SECONDS = 5
_FORGET_SECONDS = 3600


@dataclass(eq=False)
class Waiter:
    caller: Caller
    profile: Profile
    since: float
    # Its engine died under it, perhaps because of it.
    suspect: bool = False
    # It lost its engine through no fault of its own, and so goes first.
    returning: bool = False
    passes: int = 0


@dataclass(frozen=True, eq=False)
class EngineView:
    state: State
    profile: Profile
    load_seconds: float = 0
    idle_since: float = 0
    # The waiters whose turns extend the context that it holds.
    continues: frozenset[Waiter] = frozenset()


class Policy:
    def __init__(self) -> None:
        self._served_at: dict[Caller, float] = {}
        self._reloaded_at: dict[Caller, float] = {}
        self._usual_hold: dict[Mode, float] = {"turn_based": 1, "full_duplex": 60}

    def note_hold(self, mode: Mode, seconds: float) -> None:
        self._usual_hold[mode] += (seconds - self._usual_hold[mode]) / 4

    def in_turn(self, waiters: Sequence[Waiter]) -> list[Waiter]:
        """Everyone's first request, by how long its caller has gone unserved; then the second."""
        counts: Counter[Caller] = Counter()
        places = {}
        for waiter in sorted(waiters, key=lambda each: (not each.returning, each.since)):
            unserved_since = max(waiter.since, self._served_at.get(waiter.caller, waiter.since))
            places[waiter] = (not waiter.returning, counts[waiter.caller], unserved_since)
            counts[waiter.caller] += 1
        return sorted(places, key=places.__getitem__)

    def choose(
        self, waiters: Sequence[Waiter], engines: Sequence[EngineView], now: float
    ) -> tuple[Waiter, EngineView] | None:
        """The next pair to serve. The engine may first need a start or a reload."""
        loaded = sum(engine.state in LOADED for engine in engines)
        alive = sum(engine.state in LOADED + LOADING for engine in engines)
        # A second crash must not take the last working engine.
        line = [w for w in self.in_turn(waiters) if not (w.suspect and loaded < min(2, alive))]
        for place, waiter in enumerate(line):
            engine = _fitting_engine(waiter, engines, now) or self._engine_to_load(
                line, place, engines, now
            )
            if engine:
                self._note_choice(waiter, engine, line[:place], now)
                return waiter, engine
        return None

    def _engine_to_load(
        self, line: Sequence[Waiter], place: int, engines: Sequence[EngineView], now: float
    ) -> EngineView | None:
        waiter = line[place]
        spare = [engine for engine in engines if engine.state is State.SPARE]
        idle = [
            e for e in engines if e.state is State.IDLE and not e.profile.serves(waiter.profile)
        ]
        if not (spare or idle):
            return None
        load, waited = max(engine.load_seconds for engine in engines), now - waiter.since
        fitting = [
            engine
            for engine in engines
            if engine.state in LOADED + LOADING and engine.profile.serves(waiter.profile)
        ]
        if fitting and self._waiting_is_quicker(line[: place + 1], fitting, load, waited):
            return None
        if spare and not (fitting and waiter.profile.mode == "turn_based"):
            return spare[0]
        if self._reloads_too_often(waiter, line, load, now):
            return None
        if waited < load or waiter.passes < MOST_PASSES:
            idle = [e for e in idle if not any(e.profile.serves(other.profile) for other in line)]
        if fitting and waiter.profile.mode == "full_duplex" and waited < _LAST_ENGINE_SECONDS:
            for_chat = [e for e in engines if e.state in LOADED and e.profile.mode == "turn_based"]
            idle = idle if len(for_chat) > 1 else []
        return min(idle, key=lambda engine: engine.idle_since, default=None)

    def _waiting_is_quicker(
        self, line: Sequence[Waiter], fitting: Sequence[EngineView], load: float, waited: float
    ) -> bool:
        """For the last in `line`. The estimate is trusted for as long as a load would take."""
        mode = line[-1].profile.mode
        ahead = sum(other.profile.mode == mode for other in line[:-1])
        if sum(engine.state is not State.LEASED for engine in fitting) > ahead:
            return waited < load + _WIND_DOWN_SECONDS
        return waited < load and (ahead + 1) * self._usual_hold[mode] / len(fitting) < load

    def _reloads_too_often(
        self, waiter: Waiter, line: Sequence[Waiter], load: float, now: float
    ) -> bool:
        recently = now - _LOADS_BETWEEN_RELOADS * load
        if self._reloaded_at.get(waiter.caller, recently) <= recently:
            return False
        active = {caller for caller, served in self._served_at.items() if served > recently}
        return bool((active | {other.caller for other in line}) - {waiter.caller})

    def _note_choice(
        self, waiter: Waiter, engine: EngineView, passed: Sequence[Waiter], now: float
    ) -> None:
        for other in passed:
            other.passes += 1
        self._served_at[waiter.caller] = now
        if engine.state is State.IDLE and not engine.profile.serves(waiter.profile):
            self._reloaded_at[waiter.caller] = now
        for times in (self._served_at, self._reloaded_at):
            for caller in [each for each, then in times.items() if then < now - _FORGET_SECONDS]:
                del times[caller]


def _fitting_engine(waiter: Waiter, engines: Sequence[EngineView], now: float) -> EngineView | None:
    fitting = [engine for engine in engines if engine.profile.serves(waiter.profile)]
    holders = {engine.state for engine in fitting if waiter in engine.continues}
    if holders == {State.RELEASING} and now - waiter.since < _CONTEXT_WAIT_SECONDS:
        return None

    def preference(engine: EngineView) -> tuple[bool, bool, float]:
        # The context that is given up is the one least likely to be wanted again.
        return waiter not in engine.continues, bool(engine.continues), engine.idle_since

    idle = [engine for engine in fitting if engine.state is State.IDLE]
    return min(idle, key=preference, default=None)


def displaced_by(caller: Caller, waiters: Sequence[Waiter]) -> Waiter | None:
    """In a full queue, who gives way: the newest request of a caller far above its share."""
    counts = Counter(waiter.caller for waiter in waiters)
    greediest = max(counts, key=counts.__getitem__, default=caller)
    if counts[greediest] <= counts[caller] + 1:
        return None
    return max((w for w in waiters if w.caller == greediest), key=lambda waiter: waiter.since)

"""The policy, driven by a model of the engines on a simulated clock."""

import itertools
from dataclasses import dataclass, field

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.engine.states import PUBLIC_NAMES, TRANSITIONS, State, Trigger
from omni_ascend.pool.policy import EngineView, Policy, Waiter, displaced_by
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.voices import Profile

CHAT, CALL = Profile("turn_based"), Profile("full_duplex")
LOADED_FOR_CHAT, LOADED_FOR_CALLS = Profile("turn_based", ""), Profile("full_duplex", "")
LOAD = 20
SOUND = Capabilities(Vocabulary(), 8192, "A")


@dataclass(eq=False)
class Machine:
    state: State = State.IDLE
    profile: Profile = LOADED_FOR_CHAT
    free_at: float = 0
    context_of: str | None = None


@dataclass
class Day:
    """Each request is (arrival, caller, profile, seconds of work)."""

    machines: list
    starts: dict = field(default_factory=dict)
    reloads: list = field(default_factory=list)
    reused: int = 0

    def run(self, requests, until=20_000):
        policy, now = Policy(1), 0
        coming = {Waiter(caller, profile, at): work for at, caller, profile, work in requests}
        self.waiters = list(coming)
        while coming and now < until:
            for machine in self.machines:
                if machine.state is State.LEASED and machine.free_at <= now:
                    machine.state = State.IDLE
            waiting = [waiter for waiter in coming if waiter.since <= now]
            views = {self.view(machine, waiting): machine for machine in self.machines}
            if choice := policy.choose(waiting, list(views), now):
                policy.note_served(*choice, waiting, now)
                self.serve(choice[0], views[choice[1]], now, coming.pop(choice[0]))
            else:
                now += 1
        return self

    def view(self, machine, waiting):
        follow_ups = frozenset(each for each in waiting if each.caller == machine.context_of)
        return EngineView(machine.state, machine.profile, SOUND, LOAD, machine.free_at, follow_ups)

    def serve(self, waiter, machine, now, work):
        assert machine.state in (State.IDLE, State.SPARE), "an engine has one session"
        if machine.state is State.SPARE or not machine.profile.serves(waiter.profile):
            if machine.state is State.IDLE:
                self.reloads.append((now, waiter.caller))
            machine.profile, machine.context_of = waiter.profile.loaded, None
            now += LOAD
        self.reused += machine.context_of == waiter.caller
        machine.state, machine.free_at, machine.context_of = State.LEASED, now + work, waiter.caller
        self.starts[waiter] = now

    def wait_of(self, index):
        return self.starts[self.waiters[index]] - self.waiters[index].since


profiles = st.sampled_from([CHAT, CHAT, CALL, Profile("turn_based", "ada")])
requests = st.tuples(st.integers(0, 100), st.sampled_from("abcd"), profiles, st.integers(1, 20))
pools = st.tuples(st.integers(1, 3), st.integers(0, 1)).map(
    lambda n: [Machine() for _ in range(n[0])] + [Machine(State.SPARE) for _ in range(n[1])]
)


@given(st.lists(requests, max_size=15), pools)
def test_everyone_is_served_and_a_callers_like_requests_keep_their_order(requests, machines):
    day = Day(machines).run(requests)
    assert len(day.starts) == len(requests)
    served = list(day.starts)
    for at, first in enumerate(served):
        for later in served[at:]:
            if (first.caller, first.profile) == (later.caller, later.profile):
                assert first.since <= later.since


@given(profiles, profiles, st.integers(0, 50), st.booleans(), st.integers(1, 2))
def test_nobody_starves_behind_an_endless_flood(flooding, wanted, arrival, one_caller, engines):
    flood = [(at, "flood" if one_caller else f"n{at}", flooding, 1) for at in range(150)]
    day = Day([Machine() for _ in range(engines)]).run([(arrival, "me", wanted, 1), *flood])
    assert day.wait_of(0) <= 3 * LOAD + 15


def test_behind_sixty_requests_of_one_caller_another_waits_at_most_two_turns():
    day = Day([Machine()]).run([(5, "b", CHAT, 3)] + [(0, "a", CHAT, 3)] * 60)
    assert day.wait_of(0) <= 2 * 3


def test_three_calls_and_three_chats_in_turn_take_two_reloads():
    mixed = [(at, f"user{at}", CHAT if at % 2 else CALL, 30) for at in range(6)]
    assert len(Day([Machine()]).run(mixed).reloads) == 2
    assert Day([Machine(), Machine(State.SPARE)]).run(mixed[:2] + mixed[3:4]).reloads == []


def test_one_caller_cannot_keep_an_engine_reloading_while_others_chat():
    calls = [(at, "flip", CALL, 1) for at in range(0, 600, 45)]
    chats = [(at, "steady", CHAT, 1) for at in range(0, 1000, 5)]
    times = [at for at, caller in Day([Machine()]).run(calls + chats).reloads if caller == "flip"]
    assert len(times) > 1
    assert all(later - earlier >= 5 * LOAD for earlier, later in itertools.pairwise(times))


def test_nobody_reloads_who_is_served_sooner_by_waiting():
    machines = [Machine(), Machine(profile=LOADED_FOR_CALLS)]
    assert Day(machines).run([(0, "a", CHAT, 2), (1, "b", CHAT, 2)]).reloads == []


def test_follow_ups_find_their_contexts():
    turns = [
        (10 * at + offset, caller, CHAT, 1)
        for at in range(5)
        for offset, caller in ((0, "a"), (2, "b"), (4, "b"))
    ]
    assert Day([Machine(), Machine()]).run(turns).reused == len(turns) - 2


def test_an_engine_that_is_winding_down_is_awaited_rather_than_another_reloaded():
    engines = [
        EngineView(State.IDLE, LOADED_FOR_CHAT, SOUND),
        EngineView(State.RELEASING, LOADED_FOR_CALLS, SOUND),
    ]
    call, chat = Waiter("a", CALL, 0), Waiter("b", CHAT, 0)
    assert Policy(1).choose([call], engines, 0) is None
    assert Policy(1).choose([call, chat], engines, 0) == (chat, engines[0])


def test_a_suspect_never_gets_the_last_working_engine():
    engines = [
        EngineView(state, LOADED_FOR_CHAT, SOUND) for state in (State.IDLE, State.RESTARTING)
    ]
    suspect, other = Waiter("a", CHAT, 0, suspect=True, returning=True), Waiter("b", CHAT, 1)
    assert Policy(1).choose([suspect, other], engines, 1) == (other, engines[0])


def test_only_a_flood_gives_way_in_a_full_queue():
    flood = [Waiter("a", CHAT, at) for at in range(3)]
    assert displaced_by("b", flood) is flood[-1]
    assert displaced_by("a", flood) is None
    assert displaced_by("c", [Waiter("a", CHAT, 0), Waiter("b", CHAT, 1)]) is None


def test_only_an_idle_engine_can_be_leased_and_every_state_has_a_public_name():
    assert list(TRANSITIONS[Trigger.LEASE]) == [State.IDLE]
    assert PUBLIC_NAMES.keys() == set(State) == TRANSITIONS[Trigger.STOP].keys()

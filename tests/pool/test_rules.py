"""Each rule of the policy by itself, on both sides of its bound."""

import pytest

from omni_ascend.engine.states import State
from omni_ascend.pool.policy import EngineView, Policy, Waiter
from omni_ascend.protocol.voices import Profile
from omni_ascend.protocol.waiting import Wait
from tests.pool.in_memory import LOAD, MUTE, SOUND

CHAT, CALL = Profile("turn_based", ""), Profile("full_duplex", "")
ADA = Profile("turn_based", "ada")


def engine(profile=CHAT, state=State.IDLE, capabilities=SOUND, **more):
    return EngineView(state, profile, capabilities, LOAD, **more)


def busy(profile=CHAT, caller="holder"):
    return engine(profile, State.LEASED, caller=caller)


def speaker(who, profile=CHAT, since=0):
    return Waiter(who, profile, since, suits=lambda capabilities: capabilities.speech)


def serve(policy, who, at, profile=CHAT, on=None):
    waiter = Waiter(who, profile, at)
    policy.note_served(waiter, on or engine(), [waiter], at)


def after_a_reload_for_a():
    policy = Policy(1)
    serve(policy, "a", 0, ADA)
    return policy


def test_the_line_is_by_return_then_by_count_then_by_time_unserved():
    policy = Policy(1)
    serve(policy, "served", 5)
    first, second = Waiter("a", CHAT, 1), Waiter("a", CHAT, 2)
    served, late = Waiter("served", CHAT, 0), Waiter("late", CHAT, 6)
    back = Waiter("back", CHAT, 9, returning=True)
    line = [back, first, served, late, second]
    assert policy.in_turn(line[::-1]) == line


def test_a_follow_up_waits_two_seconds_for_its_context():
    waiter = Waiter("a", CHAT, 0)
    engines = [engine(), engine(state=State.RELEASING, continues=frozenset({waiter}))]
    assert Policy(1).choose([waiter], engines, 1.9) is None
    assert Policy(1).choose([waiter], engines, 2) == (waiter, engines[0])


def test_the_context_given_up_is_an_unwanted_one_and_then_the_oldest():
    waiter, other = Waiter("a", CHAT, 0), Waiter("b", CHAT, 1)
    own = engine(idle_since=9, continues=frozenset({waiter}))
    wanted, new, old = (
        engine(continues=frozenset({other})),
        engine(idle_since=5),
        engine(idle_since=3),
    )
    assert Policy(1).choose([waiter, other], [wanted, new, old, own], 9) == (waiter, own)
    assert Policy(1).choose([waiter, other], [wanted, new, old], 9) == (waiter, old)


def test_a_spare_engine_comes_before_a_reload_and_the_longest_idle_is_reloaded():
    waiter, spare = Waiter("a", CALL, 0), engine(state=State.SPARE)
    new, old = engine(idle_since=5), engine(idle_since=3)
    assert Policy(1).choose([waiter], [new, old, spare], 9) == (waiter, spare)
    assert Policy(1).choose([waiter], [new, old], 9) == (waiter, old)


def test_a_spare_engine_starts_for_a_second_call_but_not_for_a_second_turn():
    spare, second_call = engine(state=State.SPARE), Waiter("a", CALL, 0)
    assert Policy(1).choose([Waiter("a", CHAT, 0)], [busy(), spare], 99) is None
    assert Policy(1).choose([second_call], [busy(CALL), spare], 0) == (second_call, spare)


@pytest.mark.parametrize(
    ("fitting", "patience"), [(busy(), LOAD), (engine(state=State.RELEASING), LOAD + 5)]
)
def test_an_engine_that_fits_is_awaited_for_about_a_load(fitting, patience):
    waiter, other = Waiter("a", CHAT, 0), engine(CALL)
    assert Policy(1).choose([waiter], [fitting, other], patience - 0.1) is None
    assert Policy(1).choose([waiter], [fitting, other], patience) == (waiter, other)


def test_long_turns_and_a_long_line_make_a_reload_the_quicker_way():
    policy, engines = Policy(1), [busy(), engine(CALL)]
    for _ in range(20):
        policy.note_hold("turn_based", 8)
    line = [Waiter(who, CHAT, 0) for who in "abc"]
    assert policy.choose(line[:2], engines, 0) is None
    assert policy.choose(line, engines, 0) == (line[2], engines[1])
    assert policy.choose(line, [busy(), *engines], 0) is None


@pytest.mark.parametrize(
    ("waited", "passes", "is_passed"), [(LOAD - 1, 3, True), (LOAD, 2, True), (LOAD, 3, False)]
)
def test_a_reload_is_passed_for_a_load_or_three_times(waited, passes, is_passed):
    policy, waiter, only = Policy(1), Waiter("a", CALL, 0), engine()
    for number in range(passes):
        passer = Waiter(f"passer {number}", CHAT, 1)
        policy.note_served(passer, only, [waiter, passer], 1)
    other = Waiter("b", CHAT, 2)
    assert policy.choose([waiter, other], [only], waited)[0] is (other if is_passed else waiter)


@pytest.mark.parametrize(("who", "is_passed"), [("a", True), ("b", False)])
def test_only_its_own_caller_passes_a_waiter_again(who, is_passed):
    policy, waiter, other = Policy(1), Waiter("a", CALL, 0), Waiter(who, CHAT, 1)
    serve(policy, who, 2)
    assert policy.choose([waiter, other], [engine()], 3)[0] is (other if is_passed else waiter)


def test_an_engine_that_somebody_ahead_awaits_is_not_taken():
    ahead, behind = Waiter("a", CALL, 0), Waiter("b", ADA, 1)
    awaited = engine(CALL, State.RELOADING, can_change_its_load=True)
    assert Policy(1).choose([ahead, behind], [awaited], 2) is None
    assert Policy(1).choose([behind], [awaited], 2) == (behind, awaited)
    claimed = engine(CALL, State.RELOADING, caller="a", can_change_its_load=True)
    assert Policy(1).choose([behind], [claimed], 2) is None


def test_an_engine_is_not_kept_for_one_whom_it_cannot_serve():
    first, mute = Waiter("a", CALL, 0), engine(capabilities=MUTE)
    assert Policy(1).choose([first, speaker("b", since=1)], [mute, busy()], 2) == (first, mute)


def test_a_callers_reloads_are_five_loads_apart_while_others_are_served():
    policy, waiter = after_a_reload_for_a(), Waiter("a", CALL, 50)
    assert policy.choose([waiter], [engine()], 50)
    serve(policy, "b", 30)
    assert policy.choose([waiter], [engine()], 5 * LOAD - 1) is None
    assert policy.choose([waiter], [engine()], 5 * LOAD)


def test_one_who_waits_is_among_the_others_and_one_served_long_ago_is_not():
    waiter, other = Waiter("a", CALL, 50), Waiter("b", CALL, 51)
    assert after_a_reload_for_a().choose([waiter, other], [engine()], 52)[0] is other
    policy = after_a_reload_for_a()
    serve(policy, "b", -60)
    assert policy.choose([waiter], [engine()], 50)


@pytest.mark.parametrize(
    ("first", "on", "then"),
    [
        (ADA, engine(), CHAT),
        (CHAT, engine(CALL), CALL),
        (CALL, engine(state=State.SPARE), CALL),
        (CALL, engine(CALL), CALL),
    ],
)
def test_only_a_reload_away_from_the_default_counts_or_is_held(first, on, then):
    policy = Policy(1)
    serve(policy, "a", 0, first, on)
    serve(policy, "b", 1)
    assert policy.choose([Waiter("a", then, 2)], [engine(ADA)], 2)


def test_a_second_call_waits_before_it_takes_the_last_engine_for_chat():
    waiter, engines = Waiter("a", CALL, 0), [busy(CALL), engine()]
    assert Policy(1).choose([waiter], engines, 29) is None
    assert Policy(1).explain([waiter], engines, 29) == {waiter: Wait("held", 1, 1)}
    assert Policy(1).choose([waiter], engines, 30)
    assert Policy(1).choose([waiter], [*engines, busy()], 0)
    assert Policy(1).choose([waiter], [engine()], 0)
    assert Policy(1).explain([waiter], [busy(CALL), busy()], 0) == {waiter: Wait("busy", 1)}


def test_a_further_call_gives_way_only_to_another_caller_within_the_limit():
    further, other = Waiter("a", CALL, 0), Waiter("b", CALL, 1)
    engines = [engine(CALL), busy(CALL, "a")]
    assert Policy(1).choose([further, other], engines, 1)[0] is other
    assert Policy(2).choose([further, other], engines, 1)[0] is further
    assert Policy(1).choose([further, Waiter("a", ADA, 1)], engines, 1)[0] is further
    assert Policy(1).choose([further, other], [*engines, busy(CALL, "b")], 1)[0] is further
    assert Policy(1).choose([further, other], [engine(CALL), busy(CHAT, "a")], 1)[0] is further
    turn = Waiter("a", CHAT, 0)
    assert Policy(1).choose([turn, Waiter("b", CHAT, 1)], [engine(), engines[1]], 1)[0] is turn


def test_an_unable_engine_serves_only_when_no_able_one_runs():
    waiter, mute = speaker("a"), engine(capabilities=MUTE)
    assert Policy(1).choose([waiter], [mute, engine(state=State.RESTARTING)], 99) is None
    assert Policy(1).choose([waiter], [mute, engine(state=State.FAILED)], 0) == (waiter, mute)


def test_a_suspect_gets_an_only_engine_or_one_of_two():
    suspect = Waiter("a", CHAT, 0, suspect=True)
    assert Policy(1).choose([suspect], [engine()], 0)
    assert Policy(1).choose([suspect], [engine(), busy(), engine(state=State.RESTARTING)], 0)


def test_one_who_cannot_have_a_load_waits_for_an_engine_that_fits():
    waiter = Waiter("a", CHAT, 0, may_load=False)
    assert Policy(1).choose([waiter], [busy(), engine(CALL)], 99) is None
    assert Policy(1).choose([waiter], [engine(CALL)], 99)


def test_a_load_is_the_reason_only_for_those_whom_it_will_serve():
    line = [Waiter("a", CHAT, 0), Waiter("b", CHAT, 1)]
    restarting = engine(state=State.RESTARTING)
    assert list(Policy(1).explain(line, [busy(), restarting], 1).values()) == [
        Wait("restarting", 1, LOAD),
        Wait("busy", 2),
    ]
    assert Policy(1).explain(line, [restarting], 1)[line[1]] == Wait("restarting", 2, LOAD)
    anothers = engine(CALL, State.RELOADING, caller="c")
    assert Policy(1).explain(line, [busy(), anothers], 1)[line[0]] == Wait("busy", 1)

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.engine.states import PUBLIC_NAMES, TRANSITIONS, State, Trigger
from omni_ascend.pool.policy import Demand, EngineView, assign

modes = st.sampled_from(["turn_based", "full_duplex"])
demands = st.lists(st.builds(Demand, st.just("a"), modes, suspect=st.booleans()), max_size=6)
engines = st.lists(st.builds(EngineView, st.sampled_from(State), modes), min_size=1, max_size=4)


@given(demands, engines)
def test_only_idle_engines_are_given_and_none_twice(demands, engines):
    given = [index for _, index in assign(demands, engines)]
    assert len(set(given)) == len(given)
    assert all(engines[index].state is State.IDLE for index in given)


def test_an_engine_that_is_winding_down_is_awaited_rather_than_another_reloaded():
    engines = [EngineView(State.IDLE, "turn_based"), EngineView(State.RELEASING, "full_duplex")]
    assert list(assign([Demand("a", "full_duplex"), Demand("a", "turn_based")], engines)) == [
        (1, 0)
    ]


def test_a_suspect_never_gets_the_last_working_engine():
    engines = [EngineView(State.IDLE, "turn_based"), EngineView(State.RESTARTING, "turn_based")]
    assert list(
        assign([Demand("a", "turn_based", suspect=True), Demand("a", "turn_based")], engines)
    ) == [(1, 0)]


def test_only_an_idle_engine_can_be_leased_and_every_state_has_a_public_name():
    assert list(TRANSITIONS[Trigger.LEASE]) == [State.IDLE]
    assert PUBLIC_NAMES.keys() == set(State) == TRANSITIONS[Trigger.STOP].keys()

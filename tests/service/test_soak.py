from tests.support.soak import soak


def test_a_short_soak(home):
    result = soak(home, sessions=200, clients=16, engines=4, seed=1, harm_every=50)
    assert result.faults == []
    assert set(result.signals) == {"SIGKILL", "SIGSTOP"}
    assert result.outcomes.total() == 200
    assert result.reloads and result.outcomes["idle_between_turns"]

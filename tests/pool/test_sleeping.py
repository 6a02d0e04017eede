"""--unload-after, in memory."""

import random
from functools import partial

import pytest

from omni_ascend.engine.sleeping import RETRY_SECONDS
from omni_ascend.engine.states import State
from omni_ascend.errors import EngineError
from tests.pool.in_memory import LOAD, SOUND, Day, call, chat

pytestmark = pytest.mark.usefixtures("fake_calls")


def states(day):
    return [each["state"] for each in day.pool.describe()]


def test_an_idle_engine_sleeps_and_the_next_request_is_told_that_it_loads():
    day = Day(unload_after=60)
    seen = [day.at(when, lambda: (states(day), day.pool.healthy)) for when in (90, 150, 210)]
    _, late = day.run(chat(40, "A"), chat(200, "B"))
    assert seen == [[([state], True)] for state in ("ready", "asleep", "starting")]
    assert [(wait.why, wait.seconds) for _, wait in late.told] == [("waking", LOAD)]
    assert round(late.wait) == LOAD and not late.error
    assert [(each["restarts"], each["reloads"]) for each in day.at_the_end] == [(0, 0)]


def test_without_the_flag_it_stays():
    day = Day()
    day.run(until=5000)
    assert day.at_the_end[0]["state"] == "ready"


def test_it_wakes_straight_into_what_is_wanted():
    day = Day(unload_after=10, spare=True)
    (first,) = day.run(call(100, "A", voice="ann"))
    assert round(first.wait) == LOAD and first.engine == "0"
    assert [(each.mode, each.voice) for each in day.loads()] == [("full_duplex", "ann")]


def test_one_request_wakes_one_engine_and_a_crowd_wakes_more():
    day = Day([SOUND] * 3, unload_after=10)
    seen = day.at(125, lambda: states(day))
    crowd = [chat(300, f"user {number}", 15) for number in range(9)]
    day.run(chat(100, "A"), *crowd)
    assert sorted(seen[0]) == ["asleep", "asleep", "ready"]
    assert {each.engine for each in crowd} == {"0", "1", "2"}


def test_taken_memory_is_the_reason_given_and_a_later_request_tries_again():
    day = Day(unload_after=10)
    for when, taken in ((50, True), (1010, False)):
        day.at(when, partial(setattr, day.programs[0], "memory_is_taken", taken))
    refused = [chat(at, "A") for at in (100, 100, *range(200, 1001, 100), 1020)]
    *_, served = day.run(*refused, chat(1001 + RETRY_SECONDS, "A"))
    assert {each.error.reason for each in refused} == {"npu_memory_taken"}
    assert all(each.ended_at - each.at < 1 for each in refused)
    assert not served.error and len(day.loads()) == 1
    assert day.at_the_end[0]["last_error"] is None


def test_another_engine_is_tried_when_one_die_is_taken():
    day = Day([SOUND] * 2, unload_after=10)
    day.programs[0].memory_is_taken = True
    (turn,) = day.run(chat(100, "A"))
    assert (turn.engine, round(turn.wait)) == ("1", LOAD)


def test_loads_that_fail_on_waking_never_end_the_server():
    day = Day(unload_after=10)
    times = range(100, 900, 100)
    for when in times:
        failure = {"load": EngineError("HBM is full.")}
        day.at(when - 1, partial(day.programs[0].surprises.update, failure))
    *failed, served = day.run(*(chat(at, "A") for at in times), chat(1000, "A"))
    assert {each.error.cause for each in failed} == {"HBM is full."} and not served.error


@pytest.mark.parametrize("seed", range(4))
def test_on_random_days_everyone_is_served_and_all_ends_asleep(seed):
    chance = random.Random(seed)
    for _ in range(15):
        day = Day([SOUND] * chance.randint(1, 2), unload_after=5, spare=chance.random() < 0.3)
        asked = [
            chance.choice([chat, chat, call])(
                chance.uniform(0, 300),
                chance.choice("ABC"),
                voice=chance.choice(["", "", "ann"]),
                leaves_after=chance.choice([None, None, 3]),
            )
            for _ in range(8)
        ]
        day.run(*asked, until=700)
        assert not [each.error for each in asked if each.error and not each.leaves_after]
        assert {each["state"] for each in day.at_the_end} == {"asleep"}
        assert State.RESTARTING not in [state for _, state in day.states["0"]]

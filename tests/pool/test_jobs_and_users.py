"""Jobs wait behind people, and an app's users take turns: the real queue, in memory."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.pool.policy import Policy, Waiter
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.voices import Profile
from tests.pool.in_memory import LOAD, SOUND, Day, call, chat

pytestmark = pytest.mark.usefixtures("fake_calls")


def about(seconds):
    return pytest.approx(seconds, abs=0.6)


def job(count, seconds=3, who="job", at=1, **more):
    return [chat(at + n / 1000, who, seconds, background=True, **more) for n in range(count)]


def start(request):
    return request.grants[0][0]


@pytest.mark.parametrize("who", ["job", "other"])
def test_people_wait_only_for_the_turn_in_hand(who):
    people = [chat(2 + n / 10, who) for n in range(4)]
    turns = [*job(5), *job(5, who="second", at=1.5)]
    Day().run(*turns, *people)
    assert start(people[0]) == about(4)
    assert sum(start(turn) < start(people[-1]) for turn in turns) == 1
    assert not any(turn.error for turn in turns)


def test_under_a_crowd_jobs_get_a_turn_every_half_minute_and_take_turns_in_that():
    crowd = [chat(1 + n, f"person {n % 3}") for n in range(-1, 150)]
    first, second = job(2, at=2), job(2, who="second", at=3)
    Day(max_queue=200).run(*crowd, *first, *second)
    starts = [start(turn) for turn in (first[0], second[0], first[1])]
    assert 32 <= starts[0] <= 37
    assert all(33 <= later - sooner <= 38 for sooner, later in pairwise(starts))


def test_a_long_turn_of_a_job_makes_no_second_one_due():
    person = chat(45, "a")
    Day().run(*job(3, seconds=50), person)
    assert start(person) == about(51)


def test_a_due_turn_passes_nobody_who_was_waiting_already():
    (turn,), early, late = job(1, at=2), chat(20, "b"), chat(40, "c")
    Day().run(chat(1, "a", 50), turn, early, late)
    assert start(early) < start(turn) < start(late)


def test_no_job_passes_a_person_who_needs_a_reload():
    person = call(2, "job")
    Day().run(*job(9), person)
    assert start(person) == about(4 + LOAD)


def test_a_persons_reload_is_not_put_off_for_a_job():
    again = call(50, "a")
    Day().run(call(1, "a"), *job(1, at=25), again)
    assert again.wait == about(LOAD)


def test_a_call_is_never_background():
    marked = call(2, "a", background=True)
    later = chat(40, "b")
    day = Day()
    day.run(chat(1, "x", 2), *job(3, at=1.5), marked, later)
    assert start(marked) == about(3 + LOAD)


def test_a_job_ends_nobodys_call_until_it_is_due():
    day = Day()
    asked = [day.at(when, lambda: day.pool.others_wait(Caller("a"))) for when in (50, 57)]
    day.run(call(1, "a", 60), *job(1, at=25))
    assert asked == [[False], [True]]


def test_a_job_leaves_a_conversations_engine_alone_while_it_is_in_use():
    talk = [chat(at, "a", has_history=True) for at in (0.5, 20)]
    turns = job(40, at=2)
    Day([SOUND, SOUND]).run(*talk, *turns)
    assert (talk[1].wait, talk[1].engine) == (about(0), talk[0].engine)
    assert min(start(turn) for turn in turns if turn.engine == talk[0].engine) == about(51)


def test_with_one_engine_only_a_quick_follow_up_keeps_its_context():
    talk = [chat(at, "a", has_history=True) for at in (0.5, 3)]
    (turn,) = job(1)
    Day().run(*talk, turn)
    assert (talk[1].wait, start(turn)) == (about(0), about(6))


def test_a_jobs_context_is_given_up_before_a_persons():
    question, first, second = chat(1, "a"), *job(1, at=1.5), *job(1, who="second", at=10)
    Day([SOUND, SOUND]).run(question, first, second)
    assert second.engine == first.engine != question.engine


def test_in_a_full_queue_a_job_gives_way_to_a_person_and_never_the_reverse():
    turns, people = job(3), [chat(2 + n / 10, "a") for n in range(2)]
    (late,) = job(1, who="second", at=2.5)
    Day(max_queue=2).run(*turns, *people, late)
    assert not any(person.error for person in people)
    assert [turn.error.reason for turn in (*turns[1:], late)] == ["queue_full"] * 3


def test_an_apps_users_take_turns():
    flood = [chat(1 + n / 100, "app", user="greedy") for n in range(6)]
    modest = [chat(1.5 + n / 100, "app", user="modest") for n in range(2)]
    Day().run(*flood, *modest)
    order = [request.user[0] for request in sorted([*flood, *modest], key=start)]
    assert "".join(order) == "ggmgmggg"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["", "x", "y", "z"]))))
def test_naming_users_neither_gains_nor_costs_a_caller_a_place(requests):
    def callers_in_turn(named):
        waiters = [
            Waiter(who, Profile(), at, user=user * named) for at, (who, user) in enumerate(requests)
        ]
        line = Policy(1).in_turn(waiters)
        assert set(line) == set(waiters)
        return [waiter.caller for waiter in line]

    assert callers_in_turn(True) == callers_in_turn(False)


def test_one_user_cannot_fill_the_queue_against_the_apps_others():
    flood = [chat(1 + n / 100, "app", user="greedy") for n in range(4)]
    modest = chat(1.5, "app", user="modest")
    Day(max_queue=3).run(*flood, modest)
    assert (modest.error, flood[-1].error.reason) == (None, "queue_full")

"""Single days of the pool in memory, with a load of 20 s."""

import asyncio
from dataclasses import replace

import pytest

from omni_ascend.engine.states import State
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.voices import DEFAULT_PROFILE, Profile
from omni_ascend.protocol.waiting import Wait
from tests.pool.in_memory import LOAD, MUTE, SOUND, Day, call, chat

pytestmark = pytest.mark.usefixtures("fake_calls")


def about(seconds):
    return pytest.approx(seconds, abs=0.6)


def waits_told(request):
    return [wait for _, wait in request.told]


@pytest.mark.parametrize("spoken", [None, ""])
@pytest.mark.parametrize("voice", ["", "ada"])
def test_going_back_to_the_default_profile_is_nobodys_reload(voice, spoken):
    chats = [chat(25, "b", voice=spoken), chat(75, "b", voice=spoken), chat(100, "b", voice="")]
    own_call = call(105, "b")
    Day().run(call(1, "a", voice=voice), call(50, "c", voice=voice), *chats, own_call)
    assert [each.wait for each in (*chats, own_call)] == about([LOAD, LOAD, 0, LOAD])


def test_a_written_turn_reloads_the_default_voice():
    day = Day()
    day.run(call(1, "a", voice="ada"), chat(25, "b"))
    assert day.loads()[-1] == DEFAULT_PROFILE


def test_a_second_reload_is_held_only_among_others_and_says_for_how_long():
    held = call(50, "a")
    Day().run(call(1, "a"), chat(25, "b"), held)
    assert waits_told(held) == [Wait("held", 1, 51), Wait("reloading", 1, LOAD)]
    assert held.wait == about(51 + LOAD)
    alone = call(50, "a")
    Day().run(call(1, "a"), chat(25, "a"), alone)
    assert alone.wait == about(LOAD)


def test_a_flood_gets_no_second_turn_before_anothers_reload():
    waiting = call(1.5, "b")
    Day().run(*[chat(1 + n / 100, "a", 3) for n in range(10)], waiting)
    assert waiting.wait == about(2 * 3 + LOAD - 0.3)


@pytest.mark.parametrize("is_session", [False, True])
@pytest.mark.parametrize(
    ("unable", "wish"), [(MUTE, {"voice": ""}), (replace(SOUND, recipe="B"), {"unfit": {"B"}})]
)
def test_a_turn_goes_to_the_engine_that_can_take_it(unable, wish, is_session):
    turns = [chat(1 + n / 2, who, is_session=is_session, **wish) for n, who in enumerate("abcdef")]
    Day([unable, SOUND]).run(*turns)
    assert [(each.engine, each.error) for each in turns] == [("1", None)] * 6


def test_a_mute_engine_gets_written_turns_and_no_calls():
    spoken, written = Day([MUTE, SOUND]).run(call(1, "a", 30), chat(2, "b"))
    assert (spoken.engine, written.engine, written.wait) == ("1", "0", about(0))


def test_speech_is_refused_by_name_when_every_engine_is_mute():
    (spoken,) = Day([MUTE]).run(chat(1, "a", voice=""))
    assert spoken.error.reason == "speech_unavailable"


def test_a_callers_further_call_waits_while_another_caller_does():
    day = Day([SOUND] * 2)
    asked = day.at(35, lambda: [day.pool.others_wait(Caller(who)) for who in "ax"])
    *_, second, other = day.run(
        call(1, "a", 200), call(2, "c", 60), call(33, "a", 100), call(34, "b", 5)
    )
    assert other.grants[0] < second.grants[0]
    assert second.wait < 100, "and then it gets the idle engine"
    assert asked == [[True, True]]


def test_nobody_waits_whose_load_is_under_way():
    day = Day()
    asked = day.at(5, lambda: day.pool.others_wait(Caller("x")))
    day.run(call(1, "a"))
    assert asked == [False]


def test_a_full_disk_stops_no_healthy_engine():
    day = Day()
    day.at(1, lambda: setattr(day.programs[0], "disk_is_full", True))
    day.at(1, lambda: setattr(day.programs[0].run, "leak", "it has leaked"))
    refused, other = day.run(call(2, "a"), chat(5, "b"))
    assert (refused.error.reason, refused.ended_at) == ("disk_full", about(2))
    assert (other.wait, other.error, day.loads()) == (about(0), None, [])


def test_on_a_full_disk_a_turn_waits_for_the_engine_that_needs_no_load():
    day = Day([SOUND] * 2)
    day.at(25, lambda: [setattr(each, "disk_is_full", True) for each in day.programs])
    *_, waiting = day.run(call(1, "a"), chat(26, "b", 60), chat(27, "c"))
    assert (waiting.error, waiting.wait) == (None, about(59))


def test_a_removed_voice_costs_no_load_and_no_hold():
    day = Day()
    _, refused, later = day.run(chat(1, "b"), chat(3, "a", voice="removed"), call(4, "a"))
    assert (refused.error.reason, later.wait) == ("unknown_voice", about(LOAD))


@pytest.mark.parametrize("spare", [False, True])
def test_a_voice_that_cannot_load_costs_one_load_and_is_remembered(spare):
    day = Day(spare=spare)
    *refused, written, good = day.run(
        *(chat(at, who, voice="bad") for at, who in ((1, "a"), (2, "b"), (30, "a"))),
        chat(22, "c"),
        chat(40, "d", voice="ada"),
    )
    assert [each.error.reason for each in refused] == ["voice_unusable"] * 3
    assert [each.ended_at for each in refused] == about([21, 21, 30])
    assert (written.wait, good.error) == (about(0), None)
    loads = [each.voice for at in range(len(day.engines)) for each in day.loads(at)]
    assert loads == ["bad", "ada"]
    assert all(each.capabilities.speech for each in day.engines)


def test_a_voice_that_crashes_two_loads_is_refused_for_ten_minutes():
    tries = Day().run(*(chat(at, "a", voice="lethal") for at in (1, 50, 100, 700)))
    assert [each.error.reason.partition("_")[0] for each in tries] == [
        *["engine"] * 2,
        "voice",
        "engine",
    ]


def test_a_spare_that_fails_to_load_says_so_and_another_engine_serves():
    day = Day(spare=True)
    day.crash_at(5, engine=1)
    (served,) = day.run(call(1, "a"))
    assert (served.engine, served.error) == ("0", None)
    spare = day.at_the_end[1]
    assert (spare["state"], spare["last_error"]["reason"]) == ("stopped", "engine_crashed")


def test_a_load_whose_caller_has_left_gives_way():
    _, waiting = Day().run(call(1, "a", leaves_after=3), chat(2, "b"))
    assert waiting.wait == about(2 + LOAD)
    day = Day()
    _, later = day.run(call(1, "a", leaves_after=3), chat(27, "b"))
    assert later.wait == about(0)
    assert (day.engines[0].restarts, day.engines[0].reloads) == (2, 2)


def test_a_load_for_nobody_holds_up_no_shutdown():
    day = Day()
    seen = [day.at(when, lambda: day.pool.idle) for when in (3, 10)]
    day.run(call(1, "a", leaves_after=3), until=11)
    assert seen == [[False], [True]]


def test_a_load_goes_on_for_a_caller_who_tries_again():
    _, again = Day().run(call(1, "a", leaves_after=10), call(12, "a"))
    assert (again.wait, again.reasons) == (about(9), ["reloading"])


def test_a_restart_for_a_call_that_has_ended_gives_way():
    day = Day()
    day.crash_at(30)
    _, waiting = day.run(call(1, "a", 60), chat(25, "b"))
    assert waiting.wait == about(5 + LOAD)


@pytest.mark.parametrize("leaves_after", [3, None])
def test_a_spare_that_is_not_wanted_stops_without_a_fault(leaves_after):
    day = Day(spare=True, spare_idle=5)
    day.run(call(1, "a", leaves_after=leaves_after), until=10 if leaves_after else 40)
    states = [state for _, state in day.states["spare"]]
    assert states[-4:-1] == [State.STOPPING, State.RESTING, State.SPARE]
    assert State.RESTARTING not in states


@pytest.mark.parametrize("error", [ZeroDivisionError, asyncio.CancelledError, OSError])
@pytest.mark.parametrize("step", ["start", "load", "until", "health", "growth", "wind_down"])
def test_a_surprise_in_an_engines_task_costs_only_that_engine_a_restart(step, error):
    day = Day()
    day.programs[0].surprises[step] = error()
    first, second = day.run(chat(30, "a"), chat(60, "b"))
    assert (first.error, second.error, day.engines[0].restarts) == (None, None, 1)
    assert day.engines[0].last_error.reason == "engine_failed"


def test_a_surprise_before_a_start_does_not_end_the_server():
    day = Day(spare=True)
    day.programs[0].surprises["room"] = day.programs[1].surprises["memory"] = ZeroDivisionError()
    (served,) = day.run(call(5, "a"))
    assert (served.engine, served.error) == ("0", None)


def test_a_surprise_on_one_requests_behalf_ends_only_that_request():
    day, deaf = Day(), chat(4, "c")
    deaf.on_wait = lambda _: 1 / 0
    day.at(0.5, lambda: day.programs[0].surprises.update(continues=ZeroDivisionError()))
    odd, holder, _, last = day.run(chat(1, "a"), chat(3, "b", 5), deaf, chat(5, "d"))
    assert [type(each.error) for each in (odd, deaf)] == [ZeroDivisionError] * 2
    assert (holder.error, last.error, day.engines[0].restarts) == (None, None, 0)


def test_a_waiter_hears_each_change_of_place_and_reason():
    day = Day()
    day.crash_at(10)
    early, holder, _, last = day.run(chat(-5, "a"), chat(2, "b", 9), chat(3, "c"), call(4, "d"))
    assert waits_told(early) == [Wait("loading", 1, None)]
    assert waits_told(holder) == [Wait("restarting", 1, LOAD)], "also in the middle of its lease"
    assert waits_told(last)[0] == Wait("busy", 2)
    assert Wait("restarting", 3, LOAD) in waits_told(last)
    assert waits_told(last)[-2:] == [Wait("busy", 1), Wait("reloading", 1, LOAD)]


def test_one_whose_engine_only_winds_down_hears_of_no_queue():
    _, prompt = Day().run(chat(1, "a"), chat(2.05, "b"))
    assert (prompt.wait > 0, prompt.told) == (True, [])


def test_a_planned_reload_shows_as_that_without_an_old_crash():
    day = Day()
    day.crash_at(15)
    pool = day.pool
    seen = [
        day.at(when, lambda: (pool.describe()[0], pool.reason_to_wait, pool.describe_waiting()))
        for when in (16, 45)
    ]
    day.run(call(40, "a"))
    [(crash, crash_reason, _)], [(reload, reload_reason, waiting)] = seen
    assert (crash["state"], crash_reason, bool(crash["last_error"])) == (*["restarting"] * 2, True)
    assert (reload["state"], reload_reason, reload["last_error"]) == (*["reloading"] * 2, None)
    told = {"why": "reloading", "position": 1, "expected_seconds": LOAD}
    assert waiting == [{"caller": "a", "mode": "full_duplex", "seconds": 5, **told}]


def test_a_timeout_names_the_reason():
    *_, held = Day(max_wait=10).run(call(1, "a"), chat(25, "b"), call(50, "a"))
    assert held.error.reason == "queue_timeout"
    assert "put off while others use the engine" in str(held.error)


def test_a_call_that_will_not_load_leaves_the_default_profile():
    day = Day()
    day.crash_at(5)
    (failed,) = day.run(call(1, "a"), until=40)
    assert failed.error.reason == "engine_crashed"
    assert day.loads() == [Profile("full_duplex", ""), DEFAULT_PROFILE]

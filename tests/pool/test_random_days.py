"""No ordinary act of one user costs another more than one load or two turns."""

import logging
import math
import random
from collections import Counter
from itertools import pairwise

import pytest

from omni_ascend.engine import supervisor
from omni_ascend.engine.states import State
from omni_ascend.pool import queue
from tests.pool.in_memory import LOAD, MUTE, SOUND, Day, call, chat

DAYS = 2000
# Coarser than in a server, since these two timers are most of a day's work.
REVIEW, WATCH = 3, 30
SLACK = REVIEW + 0.5
# How long a request may trust that a busy engine will be free sooner than an idle one is loaded.
PATIENCE = LOAD + 5 + SLACK
STATE_OF = {"reloading": State.RELOADING, "restarting": State.RESTARTING}


def random_day(seed):
    dice = random.Random(seed)
    engines, spare = dice.choice(
        [([SOUND], False)] * 3 + [([SOUND], True), ([SOUND] * 2, False), ([MUTE, SOUND], False)]
    )
    day, requests = Day(engines, spare=spare, max_wait=5000, max_queue=50), []
    for _ in range(dice.randint(3, 7)):
        at, who = dice.uniform(1, 120), dice.choice("abcde")
        leaves_after = dice.uniform(0, 30) if dice.random() < 0.15 else None
        if dice.random() < 0.3:
            voice = dice.choice(["", "", "ada", "bad"])
            requests.append(call(at, who, dice.uniform(1, 30), voice, leaves_after=leaves_after))
            continue
        voice = dice.choice([None, None, None, "", "", "ada", "ben", "bad"])
        for more in range(dice.choice([1, 1, 1, 1, 4])):
            turn = chat(at + more / 100, who, dice.uniform(1, 5), voice=voice)
            turn.leaves_after, turn.is_session = leaves_after, voice is None and dice.random() < 0.2
            requests.append(turn)
    day.crashes = [dice.uniform(1, 150) for _ in range(dice.choice([0, 0, 0, 1, 2]))]
    for when in day.crashes:
        day.crash_at(when, dice.randrange(len(day.engines)))
    return day, requests


def spans(changes, end=math.inf):
    return [(start, stop, what) for (start, what), (stop, _) in pairwise([*changes, (end, None)])]


def overlap(first, second):
    return max(0, min(first[1], second[1]) - max(first[0], second[0]))


def check_outcome(day, request):
    allowed = {"engine_crashed"} if day.crashes else set()
    if request.voice == "bad":
        allowed.add("voice_unusable")
    if day.crashes and request.voice:
        allowed.add("voice_unusable")  # two crashes of its load look like the voice's doing
    if isinstance(request.error, TimeoutError):
        assert request.leaves_after is not None
    elif request.error:
        assert request.error.reason in allowed, request.error
    else:
        assert request.grants
        assert request.voice != "bad"
    if request.voice is not None and day.programs[0].capabilities is MUTE:
        assert "0" not in [engine for _, engine in request.grants]


def check_reasons(day, request, end):
    """What it was told was true for as long as it stood."""
    for start, stop, wait in spans([each for each in request.told if each[0] < end], end):
        if state := STATE_OF.get(wait.why):
            during = [s for each in day.states.values() for s in spans(each) if s[2] is state]
            assert sum(overlap((start, stop), each) for each in during) >= stop - start - 0.5
        if wait.why == "held":
            assert request.is_call or request.voice, "the default profile is nobody's reload"
            assert stop - start <= max(wait.seconds, 5 * LOAD) + SLACK


def check_cost(day, request, others, end):
    """For a request that does not also wait behind its own caller's."""
    alone = len(day.engines) == 1
    able = [
        engine.name
        for engine, program in zip(day.engines, day.programs, strict=True)
        if request.voice is None or program.capabilities.speech
    ]
    told = spans([(request.at, None), *(each for each in request.told if each[0] < end)], end)
    unexplained = [each for each in told if not each[2] or each[2].why == "busy"]
    for name in able:
        idle = [each for each in spans(day.states[name]) if each[2] is State.IDLE]
        wasted = sum(overlap(one, other) for one in idle for other in unexplained)
        assert wasted <= (SLACK if alone else PATIENCE), "it waited beside an idle engine"
    if "held" in request.reasons or not request.grants or any(at < end for at in day.crashes):
        return
    since, engine = request.at + (0 if alone else PATIENCE), request.grants[0][1]
    turns = Counter(
        other.who
        for other in others
        for at, name in other.grants
        if name == engine and at < end and other.ended_at > since
    )
    assert max(turns.values(), default=0) <= 2, "more than two turns of one caller"
    if alone:
        met = [other for other in others if other.at < end and other.ended_at > request.at]
        served = sum(o.seconds + 0.2 for o in met if o.grants and o.grants[0][0] < end)
        loading = {(other.who, other.is_call, other.voice or "") for other in met}
        # One load is its own; each other caller's wish for a profile may cost it one more.
        assert request.wait <= (1 + len(loading)) * (LOAD + 0.1) + served + SLACK


@pytest.mark.usefixtures("fake_calls")
def test_nobody_pays_more_than_a_load_or_two_turns_for_anothers_act(monkeypatch, caplog):
    monkeypatch.setattr(queue, "_REVIEW_SECONDS", REVIEW)
    monkeypatch.setattr(supervisor, "WATCH_SECONDS", WATCH)
    caplog.set_level(logging.ERROR)
    seen = Counter()
    for seed in range(DAYS):
        day, requests = random_day(seed)
        try:
            for request in day.run(*requests):
                end = request.grants[0][0] if request.grants else request.ended_at
                own = [each for each in requests if each.who == request.who and each is not request]
                check_outcome(day, request)
                check_reasons(day, request, end)
                if not any(each.at <= end and each.ended_at + 1 >= request.at for each in own):
                    check_cost(day, request, [r for r in requests if r.who != request.who], end)
                    seen["judged"] += 1
                seen.update(set(request.reasons))
            assert not day.pool.queue
            assert not day.pool.has(State.LEASED, State.RELEASING, State.FAILED)
            assert not caplog.records
        except AssertionError as error:
            error.add_note(f"On the day of seed {seed}.")
            raise
    assert all(seen[why] > DAYS / 20 for why in ("busy", "reloading", "restarting", "held")), seen
    assert seen["judged"] > DAYS

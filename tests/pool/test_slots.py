"""Which kind answers, and what a slot keeps: the real pool and driver, in memory."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest

from omni_ascend.engine.link import TurnedDownError
from omni_ascend.engine.states import State
from omni_ascend.engine.text.driver import TextDriver
from omni_ascend.engine.text.launch import TextLaunch
from omni_ascend.engine.text.slots import TextEngine
from omni_ascend.pool.pool import Pool
from omni_ascend.pool.queue import Demand
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.turn import Message, Sampling, Text, Turn
from omni_ascend.protocol.voices import Profile
from omni_ascend.settings import load_settings
from tests.pool.in_memory import LAUNCH, SOUND, Day, FakeProgram, FakeRun, Request, call, chat

TEXT = replace(SOUND, speech=False, kind="text")
READING = 0.5


class FakeServer(FakeProgram):
    """It reads for half a second, and then writes two tokens a second apart."""

    def __init__(self):
        super().__init__(TEXT)
        self.requests = []
        self.is_broken = False

    @asynccontextmanager
    async def start(self, profile):
        self.loads.append(profile)
        self.is_broken = False
        self.run = run = FakeRun(self)
        run.driver = TextDriver(self, TEXT)
        try:
            yield run
        finally:
            run.crash()

    async def stream(self, _, request):
        self.requests.append(request)
        run, prompt = self.run, request["prompt"]
        if "refuse" in prompt:
            raise TurnedDownError
        if "lethal" in prompt:
            run.crash()
        chunk = {"tokens_evaluated": 9, "tokens_predicted": 0, "stop": False, "content": ""}
        yield chunk
        words = ["?" * 50] if self.is_broken or "flood" in prompt else ["Quite", " blue."]
        for count, word in enumerate(words, 1):
            await run._live(READING if count == 1 else 1)
            yield chunk | {"tokens_predicted": count, "content": word}
        timings = {"prompt_ms": 0, "predicted_ms": 0}
        yield chunk | {"stop": True, "stop_type": "eos", "timings": timings}


class Written(Request):
    """`words` are the conversation, from its first question to its last."""

    def __init__(self, at, who, *words, **more):
        super().__init__(at, who, **more)
        self.words = words or ("Hello",)

    async def _ask(self, pool):
        roles = ("user", "assistant") * len(self.words)
        messages = [Message(role, (Text(w),)) for role, w in zip(roles, self.words, strict=False)]
        sampling = Sampling(temperature=0, asked_as=("temperature",))
        turn = Turn(tuple(messages), system="1", sampling=sampling)
        prepared = prepare_turn(turn, [SOUND], text_engine=pool.text_capabilities)
        demand = Demand(Caller(self.who), Profile(), None if self.is_session else prepared, self)
        async with pool.lease(demand, self.on_wait) as lease:
            self.done = prepared.completed(await lease.answer(prepared, lambda _: None))


def day_with(slots=2, **flags):
    day, settings = Day(**flags), load_settings(flags)
    launch = TextLaunch(**vars(LAUNCH) | {"capabilities": TEXT}, slots=slots)
    day.server = FakeServer()
    day.text = TextEngine(launch, settings, day.server)
    day.pool = Pool(day.engines, settings, day.text)
    return day


def crash(day):
    return lambda: day.server.run.crash()


def test_chat_during_a_call_waits_for_nothing_and_reloads_nothing(fake_calls):
    day = day_with()
    turns = Written(30, "B"), Written(31, "C", is_session=True)
    day.run(call(1, "A", 100), *turns)
    assert [(turn.wait, turn.done.engine, turn.done.ignored) for turn in turns] == [
        (0, "text", ())
    ] * 2
    assert [profile.mode for profile in day.loads()] == ["full_duplex"]


def test_a_slots_turn_is_counted_once_however_it_ends():
    turns = Written(1, "A"), Written(10, "B", leaves_after=1), Written(20, "C", "refuse")
    whole, left, passed_on = day_with().run(*turns)
    assert [turn.cost.turns for turn in turns] == [1, 1, 1]
    assert whole.cost.tokens == whole.done.prompt_tokens + whole.done.completion_tokens
    assert left.cost.prompt_tokens > 0 < left.cost.completion_tokens < whole.cost.completion_tokens
    assert [whole.cost.engine_seconds, left.cost.engine_seconds] == pytest.approx([1.5, 1])
    assert passed_on.done.engine == "omni"


def test_speech_goes_to_the_omni_engine():
    (spoken,) = day_with().run(chat(1, "A", voice=""))
    assert spoken.engine == "0"


def test_callers_take_turns_over_the_slots():
    greedy = [Written(1, "A", f"Item {number}") for number in range(20)]
    *_, other = day_with().run(*greedy, Written(1.1, "B"))
    assert other.wait < 1.5
    assert {turn.engine for turn in greedy} == {"text-0", "text-1"}


def test_a_follow_up_goes_to_its_own_slot_and_only_its_caller_reuses_it():
    day = day_with(3)
    firsts = [Written(1 + at / 10, "A", name) for at, name in enumerate("xyz")]
    follow_ups = [Written(5 + 2 * at, "A", name, "Ok", "More") for at, name in enumerate("zxy")]
    guesses = [Written(20, "B", name, "Ok", "More") for name in "xyz"]
    day.run(*firsts, *follow_ups, *guesses)
    assert [turn.engine for turn in follow_ups] == [firsts[at].engine for at in (2, 0, 1)]
    cached = [request["cache_prompt"] for request in day.server.requests]
    assert cached == [False] * 3 + [True] * 3 + [False] * 3


def test_leaving_before_the_slot_has_read_gives_no_right_to_its_cache():
    day = day_with(1)
    day.run(Written(1, "A"), Written(5, "B", leaves_after=READING / 2), Written(7, "B"))
    assert [request["cache_prompt"] for request in day.server.requests] == [False] * 3


def test_a_caller_that_leaves_frees_its_slot():
    _, waiting = day_with(1).run(Written(1, "A", leaves_after=0.6), Written(1.1, "B"))
    assert round(waiting.wait, 2) == 0.5


def test_at_a_crash_only_a_reply_that_has_begun_is_lost():
    day = day_with()
    day.at(1.7, crash(day))
    turns = [Written(at, who, who) for at, who in ((1, "A"), (1.5, "B"), (1.6, "C"), (5, "D"))]
    begun, reading, queued, meanwhile, later = day.run(*turns, Written(30, "E"))
    assert begun.error.reason == "engine_crashed"
    for turn in (reading, queued, meanwhile):
        assert (turn.done.engine, turn.done.ignored) == ("omni", ("temperature",))
    # The one that was prepared for the omni engine has been told in a header already.
    assert [len(turn.done.warnings) for turn in (reading, queued, meanwhile)] == [1, 1, 0]
    assert later.done.engine == "text" and day.text.restarts == 1 and not day.loads()


def test_an_input_that_keeps_crashing_it_is_left_to_the_omni_engine():
    day = day_with()
    turns = day.run(*(Written(at, "A", "lethal") for at in (1, 30, 60, 90)))
    assert [turn.done.engine for turn in turns] == ["omni"] * 4 and day.text.restarts == 2


def test_a_turn_that_is_turned_down_or_floods_hurts_no_other():
    day = day_with()
    turns = Written(1, "A"), Written(1.1, "B", "refuse"), Written(5, "A"), Written(5, "B", "flood")
    day.run(*turns, until=20)
    assert [turn.done.engine for turn in turns] == ["text", "omni", "text", "text"]
    assert [notice.reason for notice in turns[-1].done.warnings] == ["degenerate_output"]
    assert day.text.restarts == 0


def test_an_engine_that_floods_on_the_test_question_too_is_restarted():
    day = day_with()
    day.at(0.5, partial(setattr, day.server, "is_broken", True))
    seen = day.at(5, day.pool.describe)
    _, meanwhile, later = day.run(Written(1, "A"), Written(5, "B"), Written(30, "B"))
    assert (meanwhile.done.engine, later.done.engine) == ("omni", "text")
    slots = [each for each in seen[0] if each["kind"] == "text"]
    assert {(s["state"], s["last_error"]["reason"]) for s in slots} == {
        ("restarting", "degenerate_output")
    }


def test_one_that_never_starts_is_given_up_and_the_server_goes_on(monkeypatch):
    async def load(*_):
        await asyncio.sleep(1)
        raise OSError("no")

    day = day_with()
    start = day.server.start

    @asynccontextmanager
    async def failing(profile):
        async with start(profile) as run:
            run.load = load
            yield run

    monkeypatch.setattr(day.server, "start", failing)
    started = day.at(0.5, lambda: day.pool.has_started)
    (turn,) = day.run(Written(60, "A"))
    assert started == [True] and turn.done.engine == "omni" and day.text.state is State.FAILED


def test_when_both_kinds_sleep_a_written_turn_wakes_only_the_text_engine():
    day = day_with(unload_after=50)
    seen = day.at(90, day.pool.describe)
    (turn,) = day.run(Written(100, "A", is_session=True))
    assert {each["state"] for each in seen[0]} == {"asleep"}
    assert (turn.done.engine, turn.reasons, round(turn.wait)) == ("text", ["waking"], 20)
    assert not day.loads()


def test_a_warm_omni_engine_answers_while_the_text_engine_wakes():
    day = day_with(unload_after=50)
    spoken = [chat(at, "A", voice="") for at in (30, 60, 90)]
    *_, first, second = day.run(*spoken, Written(100, "B"), Written(125, "B"))
    assert (first.done.engine, first.wait, second.done.engine) == ("omni", 0, "text")


def test_slots_in_use_keep_the_text_engine_awake():
    day = day_with(unload_after=1)
    day.run(*(Written(0.2 + 1.2 * step, "A") for step in range(20)))
    assert len(day.server.loads) == 1

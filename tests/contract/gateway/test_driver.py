"""What only the driver's own callers can tell: whose session it holds, and what lingers."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from omni_ascend.engine import driver as driver_module
from omni_ascend.engine import warmup
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.link import Link
from omni_ascend.engine.log import RecentOutput
from omni_ascend.engine.scratch import Scratch
from omni_ascend.models.vocabulary import load_vocabulary
from omni_ascend.protocol.events import AudioDelta
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.turn import Message, Text, Turn
from omni_ascend.simulator import layout
from tests.support.coroutines import run
from tests.support.engines import start_bare_engine
from tests.support.environment import PATIENCE
from tests.support.serving import start_serve

HELLO = Turn((Message("user", (Text("Hello"),)),))
SPOKEN = replace(HELLO, speak=True)


@pytest.fixture(scope="module")
def engine(engine_kind, tmp_path_factory):
    with start_bare_engine(engine_kind, tmp_path_factory.mktemp("engine")) as started:
        yield started.warm_up()


@asynccontextmanager
async def driving(engine):
    capabilities = Capabilities(load_vocabulary(engine.kind.model_folder / layout.LLM), 4096, "A")
    async with Link(engine.port, 120 * PATIENCE) as link:
        driver = Driver(link, Scratch(engine.scratch.parent), RecentOutput(), capabilities)
        yield driver
        await driver.reset()
        await link.wait_for_lingering()


def continues(driver, caller, turn):
    return driver.continues(caller, prepare_turn(turn, [driver.capabilities]))


async def lease(driver, caller, turn):
    """The end of the reply, and how many bytes of speech it had."""
    driver.caller, events = caller, []
    done = await driver.answer(turn, events.append, asyncio.Event())
    await driver.wind_down()
    return done, sum(len(event.pcm) for event in events if isinstance(event, AudioDelta))


def following(turn, done):
    more = Message("assistant", (Text(done.text),)), Message("user", (Text("Why?"),))
    return replace(turn, messages=turn.messages + more)


@run
async def test_only_its_own_caller_continues_a_session(engine):
    async with driving(engine) as driver:
        second = following(HELLO, (await lease(driver, "a", HELLO))[0])
        assert continues(driver, "a", second)
        assert not continues(driver, "b", second)
        assert not continues(driver, "a", HELLO)
        assert not continues(driver, "a", replace(second, system="Be rude."))
        done, _ = await lease(driver, "b", second)
        assert done.cached_tokens == 0
        third = following(second, done)
        assert not continues(driver, "a", third)
        assert (await lease(driver, "b", third))[0].cached_tokens > 0


@run
async def test_a_strangers_lease_ends_the_session_even_without_a_turn(engine):
    async with driving(engine) as driver:
        second = following(HELLO, (await lease(driver, "a", HELLO))[0])
        driver.caller = "b"
        await driver.wind_down()
        assert (await lease(driver, "a", second))[0].cached_tokens == 0


@run
async def test_an_idle_session_expires(engine, monkeypatch):
    monkeypatch.setattr(driver_module, "_HOLD_SECONDS", 0.01)
    async with driving(engine) as driver, asyncio.timeout(120 * PATIENCE):
        second = following(HELLO, (await lease(driver, "a", HELLO))[0])
        while continues(driver, "a", second):
            await asyncio.sleep(0.01)
        assert (await lease(driver, "a", second))[0].cached_tokens == 0


@run
async def test_speech_follows_speech_at_once_and_text_waits(engine, monkeypatch):
    monkeypatch.setattr(driver_module, "_MOST_LINGERING", 3)
    engine.script({"when": "slowly", "say": "on and so forth, " * 3, "tokens_per_second": 15})
    async with driving(engine) as driver:
        await warmup.speak_a_word(driver)
        if not await warmup.can_skip_speech_wait(driver):
            assert engine.kind.real
            pytest.skip("this engine's speech outlasts its wait")
        replies, lingering = [], []
        for _ in range(6):
            replies.append(await lease(driver, "a", SPOKEN))
            lingering.append(len(driver.link.lingering))
        assert (
            len({(done.text, done.metrics["kv_cache_length"], size) for done, size in replies}) == 1
        )
        assert 0 < max(lingering) <= 3
        done, speech = await lease(driver, "b", Turn((Message("user", (Text("slowly"),)),)))
        assert done.text
        assert speech == 0


def test_an_engine_that_cannot_skip_the_wait_still_speaks(tmp_path):
    env = {"OMNI_SIMULATOR_FAULT": "crash-in-speech-wait", "OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 2}
    with start_serve(tmp_path, env=env) as served:
        assert served.engines("skips_speech_wait") == [False]
        before = served.engines("pid")
        for _ in range(2):
            assert served.turn("Hello", speech=True)[-2]["kind"] == "audio"
        assert served.engines("pid") == before

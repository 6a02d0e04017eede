"""A warm-up that ends early counts against its step only if the engine is to blame."""

import asyncio
from types import SimpleNamespace

import pytest

from omni_ascend.engine import program, readiness
from omni_ascend.errors import EngineError
from omni_ascend.protocol.voices import Profile
from tests.pool.in_memory import LAUNCH, crashed


@pytest.mark.parametrize(
    ("voice", "ending", "gives_up"),
    [("", crashed(), True), ("ada", crashed(), False), ("", asyncio.CancelledError(), False)],
)
def test_only_the_engines_own_crashes_cost_it_its_speech(monkeypatch, voice, ending, gives_up):
    steps = readiness.Readiness(LAUNCH, 1)

    async def end_while_speaking(*_):
        with steps._speech_test.trying():
            raise ending

    monkeypatch.setattr(program.watchdog, "watch_load", lambda _, load: load)

    async def load_twice():
        for _ in range(2):
            run = program.Run(SimpleNamespace(pid=1), None, end_while_speaking, steps.excuse)
            with pytest.raises((EngineError, asyncio.CancelledError)):
                await run.load(Profile("turn_based", voice))

    asyncio.run(load_twice())
    assert steps._speech_test.given_up == gives_up

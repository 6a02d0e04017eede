"""What a turn costs its caller, however it ends."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from omni_ascend.errors import EngineError
from omni_ascend.pool.metering import Meter
from omni_ascend.protocol.events import AudioDelta, Done, TextDelta, ThoughtDelta
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.turn import SILENT_SECOND, Message, Text, Turn
from omni_ascend.usage.tally import Tally
from tests.pool.in_memory import SOUND

HEARD = Message("user", (SILENT_SECOND, SILENT_SECOND))
ASKED = prepare_turn(Turn((HEARD, Message("assistant", (Text("Yes"),)), HEARD)), [SOUND])
OUTPUT = [ThoughtDelta("Hm"), TextDelta(" one"), TextDelta(" two"), AudioDelta(bytes(48_000))]
BEGUN = Tally(1, ASKED.prompt_tokens, 3, 2, 0.5)


class Account(list):
    used = list.append

    def admit(self):
        pass


@pytest.mark.parametrize(
    ("events", "ending", "cost"),
    [
        (OUTPUT, Done("one two", prompt_tokens=70, completion_tokens=4), Tally(1, 70, 4, 2, 0.5)),
        (OUTPUT, None, BEGUN),
        ([], None, Tally(1, ASKED.prompt_tokens, 0, 2)),
        (OUTPUT, EngineError("It crashed."), BEGUN),
        ([], EngineError("It crashed."), Tally()),
    ],
    ids=["finished", "left", "left early", "failed", "failed early"],
)
def test_a_turn_costs_what_the_engine_did(events, ending, cost):
    account, passed_on = Account(), []

    async def answer(emit, _):
        for event in events:
            emit(event)
        if isinstance(ending, Exception):
            raise ending
        return ending

    async def ask():
        with suppress(EngineError):
            meter = Meter(account, SOUND.vocabulary)
            await meter.turn(ASKED, answer, passed_on.append, asyncio.Event())

    asyncio.run(ask())
    (tally,) = account
    assert (replace(tally, engine_seconds=0), passed_on) == (cost, events)
    assert tally.engine_seconds > 0

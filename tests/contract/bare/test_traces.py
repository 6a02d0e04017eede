"""Both kinds of engine repeat what was recorded from the real one."""

import pytest

from omni_ascend.simulator import layout
from tests.contract.bare.replay import TRACES, Replay

HARMLESS = [
    "text-cold-then-warm",
    "speech-streaming",
    "speech-non-streaming",
    "max-new-tokens",
    "second-session-and-http-close",
    "protocol-errors",
]
ON_A_WARM_ENGINE = [
    "crash-long-audio",
    "crash-bad-base64",
    "crash-speech-without-tts",
    "legacy-right-sequence",
]
SLOW_CANCEL = {"OMNI_SIMULATOR_CANCEL_SECONDS": 600}
# The real engine gets to these endings only when it loses a race; the simulator always does.
RACES = {
    "first-turn-race": {},
    "close-mid-speech": {},
    "cancel-leaks-text": {"reply": "endless", "env": SLOW_CANCEL},
    "cancel-crash": {"reply": "endless", "env": SLOW_CANCEL},
}
SINGLE = ["bad-model", "legacy-guide-sequence", "full-duplex", "cancel-safe"]


def test_every_trace_is_replayed():
    recorded = [path.stem for path in TRACES.glob("*.jsonl")]
    assert sorted(recorded) == sorted([*HARMLESS, *ON_A_WARM_ENGINE, *RACES, *SINGLE])


@pytest.mark.parametrize("name", HARMLESS)
def test_trace_that_the_engine_survives(engine, name):
    Replay(engine).run(name)
    assert engine.is_healthy()


@pytest.mark.parametrize("name", ON_A_WARM_ENGINE)
def test_trace_that_uses_up_an_engine(start, name):
    Replay(start().warm_up(use_tts=name != "crash-speech-without-tts")).run(name)


def test_trace_of_a_missing_model(start):
    Replay(start(without=layout.LLM)).run("bad-model")


def test_trace_of_the_guides_legacy_calls(start):
    Replay(start()).run("legacy-guide-sequence")


def test_trace_of_full_duplex(start):
    Replay(start(), compare_positions=False, quiet_from=7).run("full-duplex")


def test_trace_of_a_cancel_that_waits_for_the_connection_to_end(start):
    Replay(start(reply="endless").warm_up(), compare_positions=False).run("cancel-safe")


@pytest.mark.parametrize("name", RACES)
def test_trace_of_a_lost_race(engine_kind, start, name):
    if engine_kind.real:
        pytest.skip("the real engine does not always lose this race")
    engine = start(**RACES[name])
    if name != "first-turn-race":
        engine.warm_up()
    # The cancels were recorded with a model of another vocabulary.
    Replay(engine, compare_positions="reply" not in RACES[name]).run(name)

"""An engine is restarted when it is broken, and only then."""

import openai
import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.pool.quarantine import Quarantine
from omni_ascend.protocol.turn import Message, Text, Turn
from tests.support.serving import refusal, start_serve
from tests.support.wire import encode, text_of, tone


def warnings_of(done):
    return [warning["reason"] for warning in done.get("warnings", [])]


def ask_sdk(served, text):
    client = openai.OpenAI(base_url=served.url + "/v1", api_key="none")
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])


@pytest.mark.parametrize("unit", ["?", "\n", " the", "It is what it is. ", "0, ", "哈"])
def test_a_reply_that_loops_ends_as_length_and_costs_no_restart(served, unit):
    before = served.restarts()
    served.script({"when": "babble", "say": unit, "repeat": 1000})
    events = served.turn("babble", limit=4000)
    assert (events[-1]["finish_reason"], warnings_of(events[-1])) == (
        "length",
        ["degenerate_output"],
    )
    assert len(text_of(events)) < 500
    assert served.restarts() == before
    assert "three sentences" in served.journal()[-1]["heard"]


def test_the_sdk_gets_the_loop_once_with_its_warning(served):
    served.script({"when": "zeros", "say": "0, ", "repeat": 1000})
    reply = ask_sdk(served, "200 zeros")
    assert reply.choices[0].finish_reason == "length"
    assert warnings_of(reply.model_extra) == ["degenerate_output"]
    assert sum("200 zeros" in entry["heard"] for entry in served.journal()) == 1


@pytest.mark.parametrize("same_session", [True, False])
def test_an_engine_that_fails_the_test_question_is_replaced_before_it_answers(served, same_session):
    before = served.restarts()
    served.script({"when": 'text "break"', "say": "?", "repeat": 99, "then": "break"})
    wire = served.session()
    assert warnings_of(wire.turn("break")[-1]) == ["degenerate_output"]
    if not same_session:
        wire.close()
        wire = served.session()
    with wire:
        assert 'text "Hello"' in text_of(wire.turn("Hello"))
    assert served.restarts() == before + 1
    assert "question marks" in served.engines("last_error")[0]["message"]


def test_an_engine_that_has_fallen_silent_is_replaced(served):
    before = served.restarts()
    served.script({"say": "", "bare": True})
    for _ in range(2):
        assert warnings_of(served.turn("Hello")[-1]) == ["empty_reply"]
    assert served.restarts() == before
    served.script(*[{"say": "", "bare": True, "once": True}] * 4)
    served.turn("Hello")
    assert text_of(served.turn("Hello"))
    assert served.restarts() == before + 1


def test_an_input_that_crashes_the_engine_costs_two_restarts(served):
    before = served.restarts()
    served.script({"when": "lethal", "then": "crash"})
    with pytest.raises(openai.InternalServerError) as crashed:
        ask_sdk(served, "lethal")
    assert crashed.value.code == "engine_crashed"
    assert crashed.value.response.headers["x-should-retry"] == "false"
    with pytest.raises(openai.BadRequestError) as refused:
        ask_sdk(served, "lethal")
    assert refused.value.code == "input_crashes_engine"
    assert refusal(served.turn("lethal"))[0] == "input_crashes_engine"
    assert served.restarts() == before + 2
    assert ask_sdk(served, "harmless").choices[0].message.content


def test_the_refusal_ends_with_time_or_with_a_success():
    now = 0
    quarantine, turn = Quarantine(lambda: now), Turn((Message("user", (Text("x"),)),))
    assert not quarantine.note_crash(turn)
    quarantine.note_success(turn)
    assert not quarantine.note_crash(turn)
    assert quarantine.note_crash(turn)
    now = 599
    with pytest.raises(RefusedError, match="10 minutes"):
        quarantine.check(turn)
    now = 601
    quarantine.check(turn)


def fail_call(served):
    with served.session("full_duplex") as wire:
        wire.append(audio=encode(tone(1, 0)))
        return refusal(wire.until("session.closed"))[0]


def test_a_fault_in_a_call_costs_one_load(home):
    with start_serve(home) as served:
        served.session("full_duplex").close()
        before = served.restarts()
        served.script({"then": "crash", "once": True})
        assert fail_call(served) == "engine_crashed"
        served.session("full_duplex").close()
        assert served.restarts() == before + 1

        served.script({"say": "?", "repeat": 100})
        assert fail_call(served) == "degenerate_output"
        assert served.restarts() == before + 1
        assert fail_call(served) == "degenerate_output"
        assert served.restarts() == before + 2


def test_an_engine_that_crashes_on_speech_serves_without_it(home):
    with start_serve(home, env={"OMNI_SIMULATOR_FAULT": "crash-at-speech"}) as served:
        assert "Speech is refused" in served.output()
        assert not served.status()["speech"]
        reason, message = refusal(served.turn("Hello", speech=True))
        assert (reason, "asked to speak a word" in message) == ("speech_unavailable", True)
        assert text_of(served.turn("Hello"))
        assert served.restarts() == 2


def test_damaged_answers_at_warm_up_name_the_likely_cause(home):
    env = {"OMNI_SIMULATOR_FAULT": "says-nothing", "GGML_CANN_WEIGHT_NZ": "on"}
    with start_serve(home, env=env, wait=False) as served:
        assert served.exit_code() == 1
        assert "likely cause is GGML_CANN_WEIGHT_NZ" in served.output()


def test_sampling_is_the_models_own_unless_a_flag_says_otherwise(served, home):
    argv = served.journal("start")[0]["argv"]
    assert argv[argv.index("--top-k") + 1] == "20"
    assert served.journal()[-1]["temperature"] == 0.6
    assert served.status()["environment"]["temperature"] == 0.6
    with start_serve(home, "--", "--temp", "0.1") as cooler:
        assert cooler.journal()[-1]["temperature"] == 0.1


def test_speech_that_outgrows_its_context_is_reported(served):
    served.script({"when": "drawl", "say": " ".join(map(str, range(150))), "speech": "drawn-out"})
    done = served.turn("drawl", speech=True, limit=-1)[-1]
    assert (done["finish_reason"], warnings_of(done)) == ("stop", ["speech_incomplete"])
    assert "ran out of context" in done["warnings"][0]["message"]

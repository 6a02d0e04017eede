import json
import os
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import websocket

from omni_ascend.simulator.control.knobs import Knobs
from omni_ascend.simulator.process.command_line import FlagError
from tests.support.engines import read_journal
from tests.support.environment import wait_until
from tests.support.wire import EOF, Wire, audio_of, text_of

FLAG = "round_000/tts_wav/generation_done.flag"


def speech(engine, text):
    with engine.session() as wire:
        events = wire.turn(text, speech=True)
        wait_until((engine.scratch / wire.session_id / FLAG).exists, "the end of the speech")
        return audio_of(events + wire.barrier())


def test_a_script_is_read_again_for_each_turn(start, tmp_path):
    engine = start(rules=[{"when": r'"say (\w+)"', "say": r"\1! ", "repeat": 2}]).warm_up()
    with engine.session() as wire:
        assert text_of(wire.turn("say cheese")) == "[simulated] cheese! cheese! "
        assert "I received" in text_of(wire.turn("crash"))
        (tmp_path / "script").write_text(json.dumps([{"say": "changed"}]))
        assert text_of(wire.turn("say cheese")) == "[simulated] changed"


def test_a_rule_can_depend_on_how_the_process_was_started(start):
    rules = [{"started_with": "-t 9", "say": "nine"}, {"started_with": "-t 2", "say": "two"}]
    with start(rules=rules).warm_up().session() as wire:
        assert text_of(wire.turn("x")) == "[simulated] two"


@pytest.mark.parametrize(("then", "said"), [("crash", ""), ("crash-after-text", "[simulated] a")])
def test_a_rule_used_once_stays_used_after_a_restart(start, then, said):
    engine = start(rules=[{"say": "a", "then": then, "once": True}]).warm_up()
    with engine.session() as wire:
        assert wire.turn("x", limit=0)[-1]["type"] == "response.done"
        events = wire.turn("x")
    assert (text_of(events), events[-1], engine.exit_code()) == (
        said,
        {"type": EOF},
        -signal.SIGSEGV,
    )
    with start().warm_up().session() as wire:
        assert "I received" in wire.turn("x")[-1]["text"]


@pytest.mark.parametrize("then", ["hang", "hang-after-text"])
def test_a_hung_turn_outlasts_a_close_request(start, then):
    engine = start(rules=[{"say": "a", "then": then}]).warm_up()
    wire = engine.session()
    wire.ask("x")
    wait_until(engine.decodes, "the turn")
    if then == "hang-after-text":
        assert wire.receive()["text"] == "[simulated] a"
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(engine.post, f"/sessions/{wire.session_id}/close")
        assert [wire.receive()["type"] for _ in range(2)] == ["session.closed", "ws.close"]
        assert closing.result().ok
    wire.socket.settimeout(0.5)
    with pytest.raises(websocket.WebSocketTimeoutException):
        wire.receive()
    wire.drop()


def test_a_broken_script_ends_the_process_with_the_reason(start):
    engine = start(rules=[{"then": "explode"}]).warm_up()
    with engine.session() as wire:
        wire.turn("x")
    assert engine.exit_code() == 1
    assert "'explode' is not a valid" in engine.log()


def test_speech_follows_the_text_unless_a_rule_damages_it(start):
    kinds = ("silent", "nan", "short", "none")
    engine = start(rules=[{"when": f'"{kind}"', "speech": kind} for kind in kinds]).warm_up()
    brief, longer = speech(engine, "hi"), speech(engine, "a longer question")
    assert len(longer) - len(brief) == 960 * (len("a longer question") - len("hi"))
    assert 0.05 < abs(brief).max() < 0.2
    assert set(speech(engine, "silent")) == {0}
    assert np.isnan(speech(engine, "nan").max())
    assert (len(speech(engine, "short")), len(speech(engine, "none"))) == (480, 0)


def test_a_slow_vocoders_audio_comes_after_done_under_the_next_response(start):
    with start(vocoder_rtf=2).warm_up().session() as wire:
        wire.ask("hi", speech=True, streaming=False)
        wire.ask("next", limit=0)
        first, second, late = (wire.receive() for _ in range(3))
    assert (first["type"], first["audio"]) == ("response.done", None)
    assert (late["kind"], late["response_id"]) == ("audio", second["response_id"])


def test_a_session_opened_during_a_cancel_gets_the_old_answer(start):
    rule = {"when": "secret", "say": "secret ", "repeat": 500, "tokens_per_second": 50}
    engine = start(rules=[rule], cancel_seconds=600)
    first = engine.warm_up(use_tts=False).session(use_tts=False)
    first.ask("secret", limit=5000)
    first.receive()
    with ThreadPoolExecutor() as pool:
        pool.submit(engine.post, f"/sessions/{first.session_id}/close")
        first.until("ws.close")
    with engine.session(use_tts=False) as second:
        assert "secret" in text_of(second.turn("hello", limit=10))
    first.drop()


def test_loading_and_tokens_take_at_least_their_time(start):
    engine = start(load_seconds=0.3, tokens_per_second=50)
    started = time.monotonic()
    with engine.warm_up().session() as wire:
        assert time.monotonic() - started >= 0.3
        assert wire.turn("a question", limit=10)[-1]["metrics"]["generate_ms"] >= 200


def test_a_client_that_delays_its_acknowledgements_is_stalled(start):
    with start(tcp_nodelay=0).warm_up().session() as wire:
        times = []
        for _ in range(7):
            started = time.monotonic()
            wire.turn("x", limit=0)
            times.append(time.monotonic() - started)
    assert statistics.median(times) > 0.02


def test_ignored_prefills_succeed_and_reach_nothing(start):
    engine = start(fault="prefill-ignored").warm_up()
    with engine.session() as wire:
        engine.prefill(cnt=0)
        assert engine.prefill(text="lost ").json()["success"]
        assert text_of(wire.turn("kept")) == '[simulated] I received text "kept".'


def test_a_failed_vocoder_shows_in_the_log_only_after_a_turn(start):
    engine = start(fault="vocoder-fails").warm_up()
    assert "Token2Wav: initialization failed" not in engine.log()
    with engine.session() as wire:
        assert not len(audio_of(wire.turn("hi", speech=True) + wire.barrier()))
    assert "Token2Wav: initialization failed" in engine.log()


def test_leaks_grow_with_each_session(start):
    engine = start(fault="thread-leak,memory-leak")
    process = psutil.Process(engine.process.pid)
    memory = process.memory_info().rss
    for _ in range(3):
        engine.warm_up()
    assert process.num_threads() > 24
    assert process.memory_info().rss - memory > 20 * 2**20


def test_exit_at_start_prints_the_given_line(start):
    engine = start(fault="exit-at-start", log_line="aclrtMalloc failed", wait=False)
    assert engine.exit_code() == 1
    assert engine.log().endswith("aclrtMalloc failed\n")


def test_crash_and_hang_at_load(start):
    crashing, hanging = (start(fault=f"{how}-at-load", log_line="why") for how in ("crash", "hang"))
    with Wire(crashing.url) as wire:
        assert wire.init() == {"type": EOF}
    assert (crashing.exit_code(), crashing.log()[-4:]) == (-signal.SIGSEGV, "why\n")
    with pytest.raises(websocket.WebSocketTimeoutException), Wire(hanging.url) as wire:
        wire.socket.settimeout(0.5)
        wire.init()


@pytest.mark.parametrize("knob", ["fault", "backend", "load_seconds"])
def test_a_mistyped_knob_stops_the_start(start, knob):
    engine = start(wait=False, **{knob: "typo"})
    assert engine.exit_code() == 1
    assert f"OMNI_SIMULATOR_{knob.upper()}" in engine.log()


@pytest.mark.parametrize(
    ("backend", "verbosity", "found", "placed"),
    [("", 4, True, True), ("", 3, False, False), ("cann-fallback", 4, True, False)],
)
def test_placement_lines(start, backend, verbosity, found, placed):
    engine = start("-lv", verbosity, backend=backend, env={"ASCEND_RT_VISIBLE_DEVICES": "3"})
    log = engine.warm_up().log()
    assert ("using device CANN0" in log, "offloaded 37/37 layers" in log) == (found, found)
    assert ("CANN0 model buffer size" in log) == placed
    assert ("vision using CANN0 backend" in log) == (backend == "")


def test_the_journal_records_how_the_process_was_started(start):
    engine = start("-fa", "on", env={"GGML_CANN_WEIGHT_NZ": "off", "UNRELATED": "x"})
    (entry,) = read_journal(engine.folder / "journal.jsonl", "start")
    assert (entry["argv"][-2:], entry["cwd"]) == (["-fa", "on"], str(engine.folder))
    assert entry["affinity"] == sorted(os.sched_getaffinity(0))
    assert entry["environment"]["GGML_CANN_WEIGHT_NZ"] == "off"
    assert "UNRELATED" not in entry["environment"]


def test_a_break_spoils_every_later_reply_of_the_process(start):
    engine = start(rules=[{"when": "snap", "say": "ouch", "bare": True, "then": "break"}]).warm_up()
    for question, answer in (("snap", "ouch"), ("Hello", "?" * 20), ("snap", "?" * 20)):
        with engine.session() as wire:
            assert text_of(wire.turn(question, limit=20)) == answer


def test_a_flood_holds_back_the_fragment_in_which_it_starts(start):
    engine = start(rules=[{"say": "0123456789abc", "bare": True, "then": "flood"}]).warm_up()
    with engine.session() as wire, ThreadPoolExecutor() as pool:
        wire.ask("x")
        assert wire.receive()["text"] == "0123456789"
        pool.submit(engine.post, f"/sessions/{wire.session_id}/close")
        assert text_of(wire.until(EOF)) == ""


def test_a_crash_at_speech_spares_text(start):
    engine = start(fault="crash-at-speech").warm_up()
    with engine.session() as wire:
        assert wire.turn("x")[-1]["type"] == "response.done"
        assert wire.turn("x", speech=True)[-1] == {"type": EOF}
    assert engine.exit_code() == -signal.SIGSEGV


def test_a_pace_gives_the_defaults_and_a_single_knob_wins(monkeypatch):
    monkeypatch.setenv("OMNI_SIMULATOR_PACE", "910C")
    monkeypatch.setenv("OMNI_SIMULATOR_LOAD_SECONDS", "0")
    knobs = Knobs()
    assert (knobs.tokens_per_second, knobs.prefill_per_second) == (45, 1150)
    assert (knobs.vocoder_rtf, knobs.load_seconds) == (0.5, 0)
    monkeypatch.setenv("OMNI_SIMULATOR_PACE", "910")
    with pytest.raises(FlagError, match="unlimited, 910c, 910b3"):
        Knobs()

"""Engines that crash, hang, babble or leak, seen from the clients' side."""

import os
import shlex
import signal

import pytest

from tests.support.engines import SIMULATOR, simulator_kind
from tests.support.environment import wait_until
from tests.support.fake_host import FakeHost
from tests.support.samples import video_bytes
from tests.support.serving import refusal, start_serve
from tests.support.wire import audio_of, audio_part, encode, image_part, text_of, text_part


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_failure_before_any_output_is_retried_with_the_history(served, fault):
    before = served.restarts()
    served.script({"when": f"now {fault}", "then": fault, "once": True})
    with served.session() as wire:
        wire.turn("first")
        assert text_of(wire.turn(f"now {fault}")).endswith(f'"now {fault}". 1 earlier turn.')
    assert served.restarts() == before + 1


@pytest.mark.parametrize(
    ("fault", "reason", "named"),
    [
        ("crash-after-text", "engine_crashed", "signal 11"),
        ("hang-after-text", "engine_stalled", "4 s (--stall-timeout)"),
        ("crash", "engine_crashed", "signal 11"),
    ],
)
def test_other_failures_end_the_turn_by_name_and_waiters_keep_their_place(
    served, fault, reason, named
):
    served.script({"when": "poison", "then": fault})
    wire, waiters = served.session(), [served.wire(), served.wire()]
    for place, waiter in enumerate(waiters, 1):
        waiter.send({"type": "session.init", "payload": {"mode": "turn_based"}})
        served.wait_for_queue(place)
    found, text = refusal(wire.turn(f"poison that causes {fault}"))
    assert found == reason
    assert named in text
    assert "poison" not in str(served.status())
    for waiter in waiters:
        assert waiter.receive()["type"] == "session.created"
        assert text_of(waiter.turn("Hello"))
        waiter.close()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP])
def test_an_idle_engine_that_dies_or_freezes_is_replaced(served, stop):
    (pid,) = served.engines("pid")
    os.kill(pid, stop)
    wait_until(lambda: served.engines("pid") not in ([pid], [None]), "a new engine")
    assert text_of(served.turn("Hello"))


def test_an_engine_restarts_after_a_video_has_been_decoded(served):
    served.script({"when": "image", "then": "crash", "once": True})
    assert "image 64x48" in text_of(served.turn([{"type": "video", "data": encode(video_bytes())}]))


def test_an_engine_that_is_suspended_while_it_loads_is_replaced(home):
    with start_serve(home, env={"OMNI_SIMULATOR_LOAD_SECONDS": 2}, wait=False) as served:
        os.kill(wait_until(lambda: served.engines("pid")[0], "the engine"), signal.SIGSTOP)
        assert text_of(served.turn("Hello"))
        assert "suspended" in served.engines("last_error")[0]["message"]


def test_a_table_is_not_degenerate(served):
    table = "| a | b |\n|" + "-" * 80 + "|---|\n" + "| 0 | 0 |\n" * 40
    served.script({"when": "table", "say": table})
    assert served.turn("table", limit=4000)[-1]["text"].endswith(table)


def test_speech_that_never_comes_is_an_error(served):
    served.script({"when": "mute", "speech": "none"})
    assert refusal(served.turn("mute", speech=True))[0] == "no_speech"


@pytest.mark.parametrize("streaming", [True, False])
def test_speech_slower_than_the_engines_own_wait_arrives_whole(home, streaming):
    with start_serve(home, env={"OMNI_SIMULATOR_VOCODER_RTF": 1.5}) as served:
        events = served.turn("Hello", speech=True, streaming=streaming)
    assert len(audio_of(events)) / 24_000 == pytest.approx(0.04 * len(events[-1]["text"]), abs=0.05)


def test_one_request_cannot_take_down_the_pool(home):
    with start_serve(home, "--replicas", 2, env={"OMNI_SIMULATOR_LOAD_SECONDS": 1}) as served:
        served.script({"when": "poison", "then": "crash"})
        with served.session() as wire:
            wire.ask("poison")
            while not (events := wire.barrier()):
                assert served.get("/health").ok
            assert refusal(events[0])[0] == "engine_crashed"
        assert served.get("/health").ok
        assert served.restarts() == 2


def test_the_pool_prefers_an_engine_that_is_already_in_the_mode(home):
    with start_serve(home, "--replicas", 2) as served:
        for _ in range(2):
            served.session("full_duplex").close()
            served.session("full_duplex").close()
            served.turn("Hello")
        assert served.restarts() == 1


def test_a_mode_that_will_not_load_fails_only_the_one_who_asked(home, tmp_path):
    broken, engine = tmp_path / "broken", tmp_path / "engine"
    once = f"if rm {broken} 2>/dev/null; then export OMNI_SIMULATOR_FAULT=crash-at-load; fi"
    engine.write_text(f'#!/bin/sh\n{once}\nexec {shlex.join(SIMULATOR)} "$@"\n')
    engine.chmod(0o755)
    models = simulator_kind(tmp_path).model_folder
    with start_serve(home, "--engine", engine, "--model-dir", models) as served:
        broken.touch()
        with served.wire() as wire:
            assert refusal(wire.init("full_duplex"))[0] == "engine_crashed"
        served.wait_for("ready")
        assert served.engines("mode") == ["turn_based"]


def test_an_engine_that_ignores_prefills_falls_back_and_still_gets_everything(home):
    with start_serve(home, env={"OMNI_SIMULATOR_FAULT": "prefill-ignored"}) as served:
        assert served.engines("recipe") == ["B"]
        assert "Using recipe B" in served.cli("status").stdout
        served.turn("Hello", system="An earlier secret")
        reply = text_of(served.turn([audio_part(1), text_part("Why?")], system="Mine", speech=True))
        assert 'text "Why?", audio 1.0 s at 440 Hz. System prompt "Mine"' in reply
        served.turn([text_part("a"), image_part(64, 48), audio_part(31), image_part(96, 48)])
        context = served.journal()[-1]["context"]
    assert [part["width"] for part in context if part["kind"] == "image"] == [64, 96]
    assert sum(part["seconds"] for part in context if part["kind"] == "audio") == pytest.approx(31)
    assert "secret" not in str(context)


def test_speech_is_refused_when_the_vocoder_did_not_load(home):
    with start_serve(home, env={"OMNI_SIMULATOR_FAULT": "vocoder-fails"}) as served:
        assert "Speech is refused" in served.engines("warnings")[0][0]
        reason, message = refusal(served.turn("Hello", speech=True))
        assert reason == "speech_unavailable"
        assert "did not load" in message
        assert "missing" not in message
        assert served.status()["speech"] is False
        assert text_of(served.turn("Hello"))


@pytest.mark.parametrize(
    ("leak", "limit"),
    [
        ("thread-leak", {"pids": (1000, 900)}),
        ("memory-leak", {"memory": (2**30, 2**30 - 2**26, 0)}),
    ],
)
def test_a_leaking_engine_is_recycled_only_when_idle(home, tmp_path, leak, limit):
    host = FakeHost(tmp_path)
    host.add_cgroup(**limit)
    with start_serve(home, env=host.env | {"OMNI_SIMULATOR_FAULT": leak}) as served:

        def recycled():
            assert served.turn("Hello")[-1]["type"] == "response.done"
            return served.engines("restarts") != [0]

        wait_until(recycled, "the engine to be recycled")
        assert served.engines("last_error") == [None]
        assert "is recycled" in served.output()

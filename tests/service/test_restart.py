"""`restart` checks first, and keeps what it is not told to change."""

import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from select import select

import pytest
from websockets.exceptions import ConnectionClosed

from omni_ascend import Client
from omni_ascend.settings.keys import add_key
from omni_ascend.settings.serve_record import running_serve
from tests.support.environment import CLI, run_cli, wait_until
from tests.support.realtime import open_call
from tests.support.serving import refusal, start_serve
from tests.support.wire import encode, text_of, tone


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("serve")) as served:
        yield served


def assert_refused(served, flags, cause):
    result = served.cli("restart", *flags)
    assert result.returncode and cause in result.stderr
    assert served.process.poll() is None and served.get("/health").ok


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "anyone on the network"),
        (["--tls-cert", "absent.pem"], "absent.pem"),
        (["--fresh", "--port", 0], "No engine has been built"),
        (["--", "--port", "1"], "set by serve"),
    ],
)
def test_wrong_settings_stop_nothing(served, flags, cause):
    assert_refused(served, flags, cause)


def test_a_taken_port_or_a_wrong_config_stops_nothing(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(served, ["--port", taken.getsockname()[1]], "already in use")
    (served.home / "config.toml").write_text("contxt = 4096")
    assert_refused(served, [], "Did you mean context")
    (served.home / "config.toml").unlink()
    assert served.cli("restart", "--check").returncode == 0
    assert served.process.poll() is None


def test_flags_variables_and_clients_outlast_it_and_a_failed_start_is_undone(home):
    add_key(home, "alice")
    flags = ["--context", 4096, "--max-message-mb", 3, "--", "--seed", 7]
    with start_serve(home, *flags, env={"OMNI_ASCEND_NODE_NAME": "first"}) as served:
        served.key, client = running_serve(home).own_key, Client()
        try:
            result = run_cli("restart", "--context", 6000)
            assert (result.returncode, served.exit_code()) == (0, 0), result.stderr
            status = served.status()
            assert (status["context"], status["max_message_mb"]) == (6000, 3)
            assert status["node"] == "first"
            assert "--seed 7" in " ".join(served.journal("start")[-1]["argv"])
            assert "Hello" in client.chat("Hello").text

            result = run_cli("restart", env={"OMNI_SIMULATOR_FAULT": "exit-at-start"})
            assert (result.returncode, "runs as before" in result.stderr) == (1, True)
            assert served.status()["context"] == 6000
        finally:
            run_cli("stop", "--now")


ENDLESS = ["--drain-timeout", 9000, "--idle-timeout", 9000, "--legacy-idle", 9000]


def test_a_drain_ends_idle_sessions_of_every_kind_and_lets_a_reply_finish(home):
    slow = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": 100}
    words = " ".join(map(str, range(150)))
    with start_serve(home, *ENDLESS, "--replicas", 3, env=slow) as served:
        served.script({"when": "Count", "say": words})
        served.wait_for("ready")
        assert served.post("/v1/stream/omni_init", {"use_tts": False}).ok
        with served.session() as idle, served.wire() as mute, open_call(served) as realtime:
            with served.session() as answering:
                answering.ask("Count")
                events = [answering.receive()]
                served.process.terminate()
                assert refusal(idle.receive())[0] == refusal(mute.receive())[0] == "shutting_down"
                assert realtime.next()["error"]["code"] == "shutting_down"
                events += answering.until("response.done", "session.closed")
                assert (events[-1]["type"], text_of(events)) == (
                    "response.done",
                    f"[simulated] {words}",
                )
            assert served.exit_code() == 0


def test_a_call_outlasts_the_idle_sessions_of_a_drain(home):
    with start_serve(home, *ENDLESS) as served:
        with served.session("full_duplex") as call, served.wire() as idle:
            served.process.terminate()

            def still_answered():
                call.append(audio=encode(tone(1, 0)))
                assert call.receive()["type"] != "session.closed"
                return True

            wait_until(lambda: still_answered() and select([idle.socket], [], [], 0.5)[0], "an end")
            assert refusal(idle.receive())[0] == "shutting_down"
            assert still_answered()
        assert served.exit_code() == 0


def test_an_open_microphone_that_sends_only_silence_does_not_hold_up_a_restart(home):
    detection = {"input": {"turn_detection": {"type": "server_vad"}}}
    with start_serve(home, *ENDLESS) as served, open_call(served, audio=detection) as call:

        def has_hung_up():
            try:
                call.append(bytes(4800))
            except ConnectionClosed:
                return True

        try:
            with ThreadPoolExecutor() as threads:
                restarted = threads.submit(run_cli, "restart")
                wait_until(has_hung_up, "the session to end")
            assert call.next()["error"]["code"] == "shutting_down"
            assert restarted.result().returncode == 0 and served.get("/health").ok
        finally:
            run_cli("stop", "--now")


@pytest.mark.parametrize("command", ["restart", "stop"])
def test_ctrl_c_during_the_wait_says_what_becomes_of_the_server(home, command):
    flags = [*ENDLESS, "--context", 4096, "--api-key", "secret", "--drain-grace", 9000]
    with start_serve(home, *flags, env={"OMNI_ASCEND_NODE_NAME": "first"}) as served:
        with subprocess.Popen([*CLI, command], stderr=subprocess.PIPE, text=True) as waiting:
            try:
                wait_until(lambda: served.status()["draining"], "the drain")
            finally:
                waiting.send_signal(signal.SIGINT)
            said = waiting.communicate()[1]
        assert waiting.returncode == 130 and "still stops" in said
        if command == "restart":
            assert "no new one starts" in said and "secret" not in said
            for part in ("OMNI_ASCEND_NODE_NAME=first", "serve --detach", "--context=4096"):
                assert part in said


def test_without_a_server_it_says_so():
    assert "No server is running" in run_cli("restart").stderr

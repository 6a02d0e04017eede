"""Starting, finding and ending a server."""

import json
import os
import signal
import socket
import stat

import psutil
import pytest

from omni_ascend.settings.serve_record import running_serve
from omni_ascend.simulator import layout
from tests.support.engines import SIMULATOR, simulator_kind, write_simulator_launcher
from tests.support.environment import run_cli, wait_until
from tests.support.serving import refusal, start_serve
from tests.support.wire import text_of


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def own_install(tmp_path):
    """The arguments for an engine and weights that the user made by hand."""
    kind = simulator_kind(tmp_path / "checkout")
    engine = write_simulator_launcher(tmp_path / "checkout/build/bin/llama-omni-server")
    return ["--engine", engine, "--model-dir", kind.model_folder]


def test_detach_status_logs_and_stop(home):
    started = run_cli("serve", "--simulate", "--detach", "--port", 0, "--api-key", "k")
    try:
        assert started.returncode == 0, started.stderr
        assert "simulated" in started.stderr
        assert "[simulated]" in run_cli("chat", "Hello").stdout
        assert "Engine 0: ready on simulator" in run_cli("status").stdout
        (engine,) = json.loads(run_cli("status", "--json").stdout)["engines"]
        logs = run_cli("logs", "-n", 1000).stdout
        assert "activated" in logs
        assert "Listening on" in logs
        private = [home / "serve.json", *(home / "logs").iterdir()]
        assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    finally:
        stopped = run_cli("stop")
    assert stopped.returncode == 0
    assert running_serve(home) is None
    assert gone(engine["pid"])
    assert (run_cli("status").returncode, run_cli("stop").returncode) == (1, 0)


def test_a_detached_server_that_cannot_start_says_why(home):
    env = {"OMNI_SIMULATOR_FAULT": "exit-at-start", "OMNI_SIMULATOR_LOG_LINE": "aclrtMalloc failed"}
    result = run_cli("serve", "--simulate", "--detach", "--port", 0, env=env)
    assert result.returncode == 1
    for text in (result.stderr, run_cli("status").stderr):
        assert "Gave up after 5 failed starts" in text
        assert "exited with status 1" in text
        assert "--context" in text or "memory" in text


def test_the_engine_runs_privately_with_safe_settings(home, own_install):
    env = {"GGML_CANN_ACL_GRAPH": "on", "OMNI_ASCEND_API_KEY": "secret"}
    with start_serve(home, *own_install, "--replicas", 2, "--", "--temp", 0, env=env) as served:
        starts = [start for start in served.journal("start") if "--port" in start["argv"]]
        for start in starts:
            variables, argv = start["environment"], " ".join(start["argv"])
            assert (variables["GGML_CANN_WEIGHT_NZ"], variables["GGML_CANN_ACL_GRAPH"]) == (
                "off",
                "on",
            )
            assert "OMNI_ASCEND_API_KEY" not in variables
            assert variables["TMPDIR"].startswith(start["cwd"])
            assert all(flag in argv for flag in ("--host 127.0.0.1", "-c 8192", "--temp 0"))
            assert 1 <= int(start["argv"][start["argv"].index("-t") + 1]) <= 16
            assert stat.S_IMODE(os.stat(start["cwd"]).st_mode) == 0o700  # noqa: PTH116
            assert os.path.isfile(f"{start['cwd']}/{layout.DEFAULT_VOICE}")  # noqa: PTH113
        assert len({start["cwd"] for start in starts}) == 2


def test_health_waits_for_the_warm_up_and_the_first_input_arrives(home):
    with start_serve(home, env={"OMNI_SIMULATOR_LOAD_SECONDS": 3}, wait=False) as served:
        health = served.get("/health")
        assert (health.status_code, health.json()["status"]) == (503, "loading")
        assert 'text "first"' in text_of(served.turn("first"))
        assert served.get("/health").ok


def test_missing_weights_are_named_before_an_engine_starts(own_install):
    (own_install[-1] / layout.AUDIO).unlink()
    result = run_cli("serve", *own_install, "--port", 0)
    assert result.returncode == 1
    assert layout.AUDIO in result.stderr


def test_a_second_server_is_refused_in_the_same_home_or_on_the_same_port(home, tmp_path):
    with start_serve(home) as served:
        same_home = run_cli("serve", "--simulate", "--port", 0)
        port = served.url.rpartition(":")[2]
        same_port = run_cli(
            "serve", "--simulate", "--port", port, env={"OMNI_ASCEND_HOME": str(tmp_path)}
        )
        assert served.cli("status").returncode == 0
    assert (same_home.returncode, same_port.returncode) == (1, 1)
    assert (
        f"already running in the home folder {home} (pid {served.process.pid}" in same_home.stderr
    )
    assert f"Port {port} on 127.0.0.1 is already in use" in same_port.stderr


def test_no_engine_outlives_a_killed_server_even_frozen_behind_a_wrapper(home, own_install):
    own_install[1].write_text(f'#!/bin/sh\n{" ".join(SIMULATOR)} "$@"\n')
    with start_serve(home, *own_install) as served:
        family = [
            child.pid for child in psutil.Process(served.process.pid).children(recursive=True)
        ]
        os.kill(served.journal("start")[-1]["pid"], signal.SIGSTOP)
        served.process.kill()
        wait_until(lambda: all(map(gone, family)), "the engine to go")
    assert len(family) >= 3
    with start_serve(home) as again:
        assert text_of(again.turn("Hello"))


def test_sigterm_lets_sessions_and_waiters_finish_and_turns_newcomers_away(home):
    with start_serve(home) as served:
        first, waiter = served.session(), served.wire()
        waiter.send({"type": "session.init", "payload": {"mode": "turn_based"}})
        served.wait_for_queue(1)
        served.process.terminate()
        wait_until(lambda: served.get("/backend").status_code == 503, "the drain")
        assert served.get("/health").json()["status"] == "draining"
        assert text_of(first.turn("Hello"))
        first.close()
        waiter.receive()
        assert text_of(waiter.turn("Hello"))
        waiter.close()
        assert served.exit_code() == 0
    assert list((home / "run").iterdir()) == []


def test_a_session_that_outstays_the_drain_is_told_why(home):
    with start_serve(home, "--drain-timeout", 0.2) as served, served.session() as wire:
        served.process.send_signal(signal.SIGINT)
        assert refusal(wire.receive())[0] == "shutting_down"
        wire.close()
        assert served.exit_code() == 130


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--host", "0.0.0.0"], "--no-auth"),
        (["--", "--port", "1"], "--port"),
        (["--node-name", "a b"], "--node-name"),
        (["--context", "0"], "--context"),
        (["--devices", "0", "--replicas", "2"], "--replicas"),
        (["--tls-cert", "missing.pem", "--port", "0"], "missing.pem"),
    ],
)
def test_wrong_usage(arguments, named):
    result = run_cli("serve", "--simulate", *arguments)
    assert result.returncode == 2
    assert named in result.stderr


def test_the_demo_plays_a_round_and_leaves_nothing_running(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("demo", "--legacy", env={"OMNI_ASCEND_PORT": str(taken.getsockname()[1])})
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.count('[simulated] I received text "What do you hear?", audio 2.0 s at 440')
        == 2
    )
    assert "24000 Hz" in result.stdout
    assert list(home.iterdir()) == []


def test_the_plain_demo_keeps_to_the_main_job_and_to_the_users_language():
    result = run_cli("demo", env={"OMNI_ASCEND_LANGUAGE": "zh"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.count('I received text "你听到了什么？", audio 2.0 s') == 1
    assert "legacy" not in result.stdout and "Hello" not in result.stdout

"""`restart` checks first, and keeps what it is not told to change."""

import socket

import pytest

from omni_ascend import Client
from omni_ascend.settings.keys import add_key
from omni_ascend.settings.serve_record import running_serve
from tests.support.environment import run_cli
from tests.support.serving import start_serve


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


def test_without_a_server_it_says_so():
    assert "No server is running" in run_cli("restart").stderr

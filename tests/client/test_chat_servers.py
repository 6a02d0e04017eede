"""`chat` and the Python API against servers that cannot answer at once."""

import signal
import socket
import subprocess

import pytest

from omni_ascend import Client, EngineError, LoadingError, RefusedError, UnreachableError
from tests.support import chatting
from tests.support.environment import CLI, free_port, run_cli
from tests.support.serving import start_serve

module_server, served = chatting.module_server, chatting.served

PROTOCOLS = pytest.mark.parametrize("protocol", ["ws", "legacy"])


def fails(url, protocol, error, words, key=None):
    result = run_cli(
        "chat", "hi", "--url", url, "--protocol", protocol, *["--api-key", key] * bool(key)
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr
    with pytest.raises(error, match=words) as raised:
        Client(url, protocol=protocol, api_key=key).chat("hi")
    return raised.value


@PROTOCOLS
def test_a_dead_server(protocol):
    fails(f"127.0.0.1:{free_port()}", protocol, UnreachableError, "omni-ascend serve")


def test_a_server_that_is_still_loading(tmp_path):
    with start_serve(tmp_path, env={"OMNI_SIMULATOR_LOAD_SECONDS": 600}, wait=False) as served:
        for protocol in ("ws", "legacy"):
            fails(served.url, protocol, LoadingError, "still loading")


def test_a_wrong_or_missing_key(tmp_path):
    with start_serve(tmp_path, "--api-key", "the-right-key-0123") as served:
        for protocol, key in [("ws", "wrong"), ("ws", None), ("legacy", "wrong")]:
            assert fails(served.url, protocol, RefusedError, "key", key).reason == "invalid_api_key"
        assert served.cli("chat", "hi").returncode == 0


def waiting_chat(text):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*CLI, "chat", text], text=True, **pipes)


def test_a_busy_gateway_shows_the_place_in_its_queue(served):
    with served.session():
        first = waiting_chat("first")
        assert "place in the queue: 1." in first.stderr.readline()
        second = waiting_chat("second")
        assert "place in the queue: 2." in second.stderr.readline()
        first.send_signal(signal.SIGINT)
        assert "place in the queue: 1." in second.stderr.readline()
    assert "Traceback" not in first.communicate()[1]
    assert 'text "second"' in second.communicate()[0]
    assert (first.returncode, second.returncode) == (130, 0)


@PROTOCOLS
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_is_not_used_for_loopback(served, protocol, host):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it refuses every connection
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(["http_proxy", "HTTP_PROXY", "https_proxy", "all_proxy"], address)
        flags = ["--url", served.url.replace("127.0.0.1", host), "--protocol", protocol]
        result = run_cli("chat", *flags, env=env, input="One\nTwo\n/exit\n")
        assert "1 earlier turn" in result.stdout, result.stderr


def test_a_server_that_accepts_and_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(EngineError) as caught:
        Client(f"127.0.0.1:{mute.getsockname()[1]}", timeout=0.2).chat("Hello")
    assert "stopped answering" in str(caught.value)

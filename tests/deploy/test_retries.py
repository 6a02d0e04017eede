"""What real HAProxy does when a host fails at an exact moment."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
import requests

from tests.deploy.balancing import CHAT, chat_body, scripted_node, start_balancer
from tests.support.serving import start_serve
from tests.support.wire import text_of

# About 20 s of audio, far more than HAProxy's stock buffer.
LARGE = {"audio": "x" * 900_000}


def drains(request):
    request.answer(503, {})


def dies(request):
    """Returning without an answer closes the connection."""


def fails(request):
    request.answer(502, {"engine": "crashed"})


def dies_while_answering(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nHi\r\n")


def code_of(answer):
    return answer.status_code, answer.json()["error"]["code"]


@pytest.mark.parametrize("fault", [drains, dies])
def test_an_unanswered_request_goes_to_one_other_host_whole(fault):
    with (
        scripted_node("bad", fault) as bad,
        scripted_node("good") as good,
        start_balancer([bad, good]) as balancer,
    ):
        sent = [LARGE | {"number": number} for number in range(4)]
        assert [balancer.post(CHAT, body).json() for body in sent] == [{"node": "good"}] * 4
        assert bad.bodies
        assert list(map(json.loads, good.bodies)) == sent


@pytest.mark.parametrize("fault", [fails, dies_while_answering])
def test_a_request_that_reached_an_engine_is_not_repeated(fault):
    with (
        scripted_node("a", fault) as first,
        scripted_node("b", fault) as second,
        start_balancer([first, second]) as balancer,
    ):
        if fault is fails:
            assert balancer.post(CHAT, {}).json() == {"engine": "crashed"}
        else:
            with pytest.raises(requests.RequestException):
                balancer.post(CHAT, {})
        assert len(first.bodies + second.bodies) == 1


def test_a_request_too_large_to_keep_fails_by_name():
    with scripted_node("a", dies) as node, start_balancer([node]) as balancer:
        assert code_of(balancer.post(CHAT, {"audio": "x" * 3_000_000})) == (502, "connection_lost")
        assert len(node.bodies) == 1


def test_a_wait_that_times_out_or_a_lack_of_hosts_is_named():
    with ThreadPoolExecutor() as threads:
        entered, release = threading.Event(), threading.Event()

        def holds(request):
            entered.set()
            release.wait(120)
            request.answer(200, {})

        with scripted_node("a", holds) as node, start_balancer([node], "--max-wait", 0.2) as front:
            holder = threads.submit(front.post, CHAT, {})
            assert entered.wait(120)
            late = front.post(CHAT, {})
            release.set()
            assert holder.result().ok
            assert code_of(late) == (503, "no_host") and late.headers["Retry-After"]
            node.shutdown()
            node.server_close()
            front.wait_for_hosts()
            assert code_of(front.get("/health")) == (503, "no_host")
            assert code_of(front.post(CHAT, {})) == (503, "no_host")


def test_a_client_that_leaves_mid_turn_frees_the_host():
    entered, hung_up = threading.Event(), threading.Event()

    def thinks(request):
        entered.set()
        with suppress(ConnectionError):
            request.rfile.read()
        hung_up.set()

    with scripted_node("a", thinks) as node, start_balancer([node]) as balancer:
        with closing(HTTPConnection(balancer.url.removeprefix("http://"))) as client:
            client.request("POST", CHAT, "{}")
            assert entered.wait(120)
        assert hung_up.wait(30)
        balancer.wait_until_idle()
        assert len(node.bodies) == 1


def test_nobody_is_lost_to_a_draining_host_that_has_the_only_free_engine(tmp_path):
    with (
        start_serve(tmp_path / "a", "--node-name", "a", "--replicas", 2) as draining,
        start_serve(tmp_path / "b", "--node-name", "b") as full,
        start_balancer([draining, full]) as balancer,
        ThreadPoolExecutor() as threads,
    ):
        assert balancer.rows()["a"]["slim"] == "2"
        with balancer.session() as first, balancer.session() as second:
            assert {first.session_id[0], second.session_id[0]} == {"a", "b"}
            draining.process.send_signal(signal.SIGTERM)
            while draining.get("/health").ok:
                pass
            by_websocket = threads.submit(balancer.turn, "Hello")
            padded = json.dumps(chat_body()).ljust(900_000)
            by_openai = threads.submit(balancer.post, CHAT, data=padded)
            balancer.wait_for_hosts("b")
        assert "Hello" in text_of(by_websocket.result())
        assert "Hello" in by_openai.result().text

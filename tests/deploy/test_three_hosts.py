"""Three simulated hosts behind real HAProxy."""

import json
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import openai
import pytest
import requests
import websocket

from omni_ascend import Client
from tests.deploy.balancing import CHAT, chat_body, haproxy, start_balancer
from tests.gateway.openai.calls import client_of, refused
from tests.support.environment import run_cli, wait_until
from tests.support.realtime import open_call
from tests.support.serving import start_serve
from tests.support.wire import EOF, Wire, audio_part, text_of

# The first is a prefix of the second, whose ending also looks like the start of an id.
NAMES = ("a", "a-b", "c.1")
KEY = "balanced-key"


class Hosts(dict):
    def __init__(self, stack, folders):
        self._stack, self._folders = stack, folders

    def start(self, name):
        """A host that has gone comes back on its old port."""
        port = urlsplit(self[name].url).port if name in self else 0
        flags = ["--node-name", name, "--api-key", KEY, "--port", port]
        self[name] = self._stack.enter_context(start_serve(self._folders.mktemp("host"), *flags))

    def turns(self):
        return Counter({name: len(host.journal()) for name, host in self.items()})


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    haproxy()
    with ExitStack() as stack:
        hosts = Hosts(stack, tmp_path_factory)
        for name in NAMES:
            hosts.start(name)
        yield hosts


@pytest.fixture(scope="module")
def shared_balancer(hosts):
    with start_balancer(hosts.values(), "--max-queue", 4, key=KEY) as balancer:
        yield balancer


@pytest.fixture
def balancer(shared_balancer, hosts):
    for name in NAMES:
        if hosts[name].process.poll() is not None:
            hosts.start(name)
    shared_balancer.wait_for_hosts(*NAMES)
    shared_balancer.wait_until_idle()
    return shared_balancer


def owner(wire):
    return wire.session_id.rpartition("-")[0]


@contextmanager
def all_busy(balancer):
    with ExitStack() as stack:
        wires = [balancer.session() for _ in NAMES]
        for wire in wires:
            stack.callback(wire.drop)
        assert sorted(map(owner, wires)) == list(NAMES)
        yield {owner(wire): wire for wire in wires}


def ask_by_websocket(balancer, text):
    return text_of(balancer.turn(text))


def ask_by_openai(balancer, text):
    with openai.OpenAI(base_url=f"{balancer.url}/v1", api_key=KEY, max_retries=0) as client:
        return client.chat.completions.create(**chat_body(text)).choices[0].message.content


ASKERS = (ask_by_websocket, ask_by_openai)


@contextmanager
def steady_traffic(balancer):
    """Both kinds, without a pause. Every request must get its own answer."""
    stop, answered = threading.Event(), []

    def keep_asking(ask):
        while not stop.is_set():
            text = f"question {len(answered)}"
            assert text in ask(balancer, text)
            answered.append(text)

    def more_answers():
        wanted = len(answered) + 8
        wait_until(lambda: len(answered) > wanted or any(job.done() for job in jobs), "answers")

    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(keep_asking, ask) for ask in ASKERS * 2]
        try:
            more_answers()
            yield
            more_answers()
        finally:
            stop.set()
        for job in jobs:
            job.result()


@pytest.mark.parametrize("ask", ASKERS)
def test_traffic_spreads_evenly(balancer, hosts, ask):
    before = hosts.turns()
    for number in range(12):
        assert f"question {number}" in ask(balancer, f"question {number}")
        balancer.wait_until_idle()
    assert hosts.turns() - before == dict.fromkeys(NAMES, 4)


def test_a_conversation_of_the_client_stays_on_its_host(balancer, hosts):
    before, conversation = hosts.turns(), Client(balancer.url, api_key=KEY).conversation()
    for text in ("one", "two", "three"):
        conversation.chat(text)
        balancer.wait_until_idle()
    assert list((hosts.turns() - before).values()) == [3]


def respond(balancer, given="Hi", **fields):
    """The response, and the host that made it."""
    answer = balancer.post("/v1/responses", {"input": given, **fields})
    assert answer.status_code == 200, answer.text
    return answer.json(), answer.json()["id"].removeprefix("resp_").rpartition("-")[0]


@pytest.mark.parametrize("way", ["previous", "reference", "bare reference"])
def test_what_refers_to_a_response_waits_for_its_host(balancer, way):
    first, home = respond(balancer, way)
    item, question = {"id": first["output"][0]["id"]}, {"role": "user", "content": "More"}
    fields = {
        "previous": {"previous_response_id": first["id"]},
        "reference": {"given": [{"type": "item_reference", **item}, question]},
        "bare reference": {"given": [item, question]},
    }[way]
    with ThreadPoolExecutor() as threads, all_busy(balancer) as wires:
        waiting = threads.submit(respond, balancer, **fields)
        wait_until(lambda: balancer.rows()[home]["qcur"] == "1", "the host's own queue")
        for name in sorted(NAMES, key=home.__eq__):
            wires[name].drop()
        assert waiting.result()[1] == home


def test_an_id_past_the_balancers_buffer_finds_its_host_too(balancer):
    with client_of(balancer) as client:
        first, home = respond(balancer)
        for number in range(len(NAMES)):
            body = {"padding": "x" * 2**21, "previous_response_id": first["id"]}
            more = client.responses.create(input=f"More {number}", extra_body=body)
            assert more.id.startswith(f"resp_{home}-") and "1 earlier turn" in more.output_text
        body["previous_response_id"] = "resp_gone-00"
        error = refused(client.responses.create, input="More", extra_body=body)
        assert error.code == "previous_response_not_found"


def test_a_response_is_got_and_deleted_on_its_host(balancer):
    with client_of(balancer) as client:
        for name in NAMES:
            made, _ = respond(balancer, f"For {name}")
            for _ in NAMES:
                assert client.responses.retrieve(made["id"]).id == made["id"]
            client.responses.delete(made["id"])
            refused(client.responses.retrieve, made["id"], status=404)


def test_a_conversation_of_responses_that_is_sent_whole_stays_on_its_host(balancer):
    given = [{"role": "user", "content": "A first question"}]
    response, home = respond(balancer, given[0]["content"], store=False)
    for _ in NAMES:
        balancer.wait_until_idle()
        given += [*response["output"], {"role": "user", "content": "More"}]
        response, host = respond(balancer, given, store=False)
        assert host == home


@pytest.mark.parametrize("name", NAMES)
def test_close_reaches_its_host_while_all_are_busy(balancer, hosts, name):
    with ThreadPoolExecutor() as threads, all_busy(balancer) as wires:
        waiting = threads.submit(balancer.session)
        balancer.wait_for_queue(1)
        assert [host.status()["queue"] for host in hosts.values()] == [0, 0, 0]
        assert balancer.post(f"/sessions/{wires[name].session_id}/close").json()["closed"]
        assert wires[name].until(EOF)[0]["reason"] == "client_closed"
        with waiting.result() as newcomer:
            assert owner(newcomer) == name


@pytest.mark.parametrize("session", ["nobody-" + "0" * 32, "cx1-" + "0" * 32, "a-" + "0" * 32])
def test_closing_an_unknown_session_is_not_found(balancer, session):
    answer = balancer.post(f"/sessions/{session}/close")
    assert (answer.status_code, answer.json()["error"]["code"]) == (404, "not_found")


def test_what_needs_no_engine_passes_the_queue(balancer):
    with all_busy(balancer):
        for path in ("/health", "/v1/health", "/status", "/metrics", "/v1/models", "/"):
            assert balancer.get(path).status_code == 200, path
        assert "Hello" in balancer.post("/v1/prompt", {"messages": chat_body()["messages"]}).text


def test_realtime_sessions_spread_evenly_and_keep_nobody_from_an_engine(balancer):
    with ExitStack() as stack:
        calls = [stack.enter_context(open_call(balancer)) for _ in range(6)]
        homes = Counter(call.session["id"].rpartition("-")[0] for call in calls)
        assert homes == dict.fromkeys(NAMES, 2)
        assert balancer.post(CHAT, chat_body()).status_code == 200
        assert calls[0].ask("Hi")[-1]["response"]["status"] == "completed"


def test_a_live_session_waits_in_the_queue(balancer):
    url = balancer.url.replace("http", "ws") + "/v1/live/sessions"
    with ThreadPoolExecutor() as threads:
        with all_busy(balancer):
            waiting = threads.submit(websocket.create_connection, url, header=balancer.headers)
            balancer.wait_for_queue(1)
        assert waiting.result().getstatus() == 101
        waiting.result().close()


@pytest.mark.parametrize("call", ["omni_init", "prefill", "decode"])
def test_legacy_calls_are_refused_with_the_reason(balancer, call):
    answer = balancer.post(f"/v1/stream/{call}", {})
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "legacy_not_balanced")


def test_the_chat_command_works_through_it_and_shows_the_refusal(balancer):
    words = ["chat", "Hello", "--url", balancer.url, "--api-key", KEY]
    assert "Hello" in run_cli(*words).stdout
    assert "Call a host directly" in run_cli(*words, "--protocol", "legacy").stderr


def test_input_larger_than_a_buffer_passes(balancer):
    assert "Hello" in balancer.post(CHAT, data=json.dumps(chat_body()).ljust(5_000_000)).text
    heard = re.findall(r"audio ([\d.]+) s", text_of(balancer.turn([audio_part(25)])))
    assert sum(map(float, heard)) == pytest.approx(25, abs=0.11)


def test_the_hosts_still_check_the_key_and_the_origin(balancer):
    assert balancer.post(CHAT, chat_body(), headers={}).status_code == 401
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        Wire(balancer.url, header=balancer.headers, origin="http://other.example")
    with Wire(balancer.url, header=balancer.headers, origin=balancer.url) as wire:
        assert wire.init()["type"] == "session.created"


def test_a_full_queue_refuses_by_name_and_the_waiting_are_served(balancer):
    with ThreadPoolExecutor(4) as threads:
        with all_busy(balancer):
            waiting = [threads.submit(ask_by_websocket, balancer, "patient") for _ in range(4)]
            balancer.wait_for_queue(4)
            refused = balancer.post(CHAT, chat_body())
        assert all("patient" in job.result() for job in waiting)
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "queue_full")
    assert refused.headers["Retry-After"]


def test_a_client_that_gives_up_leaves_the_queue(balancer):
    with all_busy(balancer):
        with pytest.raises(requests.Timeout):
            requests.post(balancer.url + CHAT, json={}, headers=balancer.headers, timeout=(60, 0.3))
        balancer.wait_for_queue(0)


@pytest.mark.parametrize("stream", [False, True])
def test_idle_keep_alive_connections_hold_no_engine(balancer, stream):
    with ExitStack() as stack:
        for _ in range(4):
            client = stack.enter_context(requests.Session())
            answer = client.post(
                balancer.url + CHAT, json=chat_body(stream=stream), headers=balancer.headers
            )
            assert answer.ok and answer.headers.get("Connection") != "close"
        with all_busy(balancer) as wires:
            assert "Hello" in text_of(wires["a"].turn("Hello"))


def test_a_killed_host_costs_only_its_own_session(balancer, hosts):
    with ThreadPoolExecutor() as threads, all_busy(balancer) as wires:
        waiting = [threads.submit(ask, balancer, "queued") for ask in ASKERS]
        balancer.wait_for_queue(2)
        hosts["a"].process.kill()
        hosts["a"].exit_code()
        assert wires.pop("a").until(EOF) == [{"type": EOF}]
        for wire in wires.values():
            assert "still here" in text_of(wire.turn("still here"))
            wire.close()
        assert all("queued" in job.result() for job in waiting)
    assert balancer.get("/health").ok


def test_a_draining_host_keeps_its_session_and_its_close_call(balancer, hosts):
    with all_busy(balancer) as wires:
        hosts["a-b"].process.send_signal(signal.SIGTERM)
        balancer.wait_for_hosts("a", "c.1")
        assert "last words" in text_of(wires["a-b"].turn("last words"))
        assert balancer.post(f"/sessions/{wires['a-b'].session_id}/close").json()["closed"]
    assert hosts["a-b"].exit_code() == 0


def test_a_host_drains_and_returns_under_load_without_a_loss(balancer, hosts):
    with steady_traffic(balancer):
        hosts["c.1"].process.send_signal(signal.SIGTERM)
        assert hosts["c.1"].exit_code() == 0
        hosts.start("c.1")
        warm = hosts.turns()["c.1"]
        wait_until(lambda: hosts.turns()["c.1"] > warm + 2, "the returned host to get traffic")

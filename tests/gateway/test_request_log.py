"""Each request's id, its line in the log, its counts, and its place in `status`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from omni_ascend.settings.keys import add_key
from tests.support.environment import wait_until
from tests.support.serving import start_serve
from tests.support.wire import Wire, encode, text_of, tone

CHAT = "/v1/chat/completions"
SECRET = "a private question"
QUESTION = {"model": "minicpm-o-4.5", "messages": [{"role": "user", "content": SECRET}]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("team")
    keys = {name: add_key(home, name) for name in ("alice", "bob", "carol")}
    with start_serve(home, "--api-key", "shared-key", "--trusted-proxy", "127.0.0.1") as served:
        served.keys = keys
        yield served
    log = (home / "logs/requests.jsonl").read_text()
    assert not [text for text in (SECRET, "shared-key", *keys.values()) if text in log]


def headers(served, name, request_id):
    return {"Authorization": f"Bearer {served.keys[name]}", "X-Request-Id": request_id}


def line_of(served, request_id):
    def lines():
        text = (served.home / "logs/requests.jsonl").read_text()
        return [line for line in map(json.loads, text.splitlines()) if line["id"] == request_id]

    (line,) = wait_until(lines, "the request's line")
    return line


def count(served, name, **labels):
    families = text_string_to_metric_families(served.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    wanted = [s for s in samples if s.name == f"omni_ascend_{name}_total"]
    return sum(sample.value for sample in wanted if labels.items() <= sample.labels.items())


def test_a_chat_is_logged_and_counted_under_its_key(served):
    response = served.post(CHAT, QUESTION, headers=headers(served, "carol", "chat-1"))
    usage, line = response.json()["usage"], line_of(served, "chat-1")
    assert response.headers["X-Request-Id"] == "chat-1"
    expected = {"caller": "carol", "route": CHAT, "status": 200, "outcome": "ok", "engine": "0"}
    assert expected.items() <= line.items()
    assert line["duration_ms"] > line["first_output_ms"] > 0 <= line["wait_ms"]
    for kind in ("prompt", "completion"):
        counted = count(served, "tokens", key="carol", route=CHAT, kind=kind)
        assert counted == line[f"{kind}_tokens"] == usage[f"{kind}_tokens"] > 0
    assert served.post(CHAT, {}, headers=headers(served, "carol", "chat-2")).status_code == 400
    assert count(served, "requests", key="carol", route=CHAT) == 2
    assert count(served, "errors", key="carol", route=CHAT) == 1


@pytest.mark.parametrize("offered", [None, "two words", "x" * 129, "caf\xe9"])
def test_an_error_carries_an_id_that_we_made(served, offered):
    response = served.get(f"/{SECRET}?q={SECRET}", headers={"X-Request-Id": offered})
    made = response.headers["X-Request-Id"]
    assert made == response.json()["error"]["request_id"] and made.startswith("req_")
    expected = {"route": "unknown", "outcome": "error", "reason": "invalid_api_key", "key": None}
    assert expected.items() <= line_of(served, made).items()


def test_without_a_named_key_the_caller_is_the_forwarded_address(served):
    response = served.get("/v1/models", headers=served.headers | {"X-Forwarded-For": "192.0.2.7"})
    assert line_of(served, response.headers["X-Request-Id"])["caller"] == "192.0.2.7"


def test_a_session_has_one_line_for_its_turns_and_its_failure(served):
    with Wire(served.url, header=headers(served, "alice", "socket-1")) as wire:
        wire.init()
        wire.turn(SECRET)
        wire.turn(SECRET)
        closed = wire.turn([{"type": "nonsense"}])[-1]
    line = line_of(served, "socket-1")
    assert closed["diagnostic"]["request_id"] == "socket-1"
    assert (line["status"], line["turns"], line["reason"]) == (101, 2, closed["reason"])


@pytest.mark.parametrize("falls_quiet", [False, True])
def test_a_call_has_a_first_output_once_the_model_speaks(served, falls_quiet):
    request_id = f"call-{falls_quiet}"
    with Wire(served.url, header=headers(served, "alice", request_id)) as wire:
        wire.init("full_duplex", config={"force_listen_count": 0})
        wire.append(audio=encode(tone(1)))
        assert wire.receive()["kind"] == "listen"
        if falls_quiet:
            wire.append(audio=encode(tone(1, 0)))
            assert text_of(wire.until("response.done"))
    line = line_of(served, request_id)
    if falls_quiet:
        assert line["duration_ms"] > line["first_output_ms"] > 0
    else:
        assert line["first_output_ms"] is None


def test_the_manual_names_every_field_of_status(served):
    manual = (Path(__file__).parents[2] / "docs/http-api.md").read_text()
    section = manual.partition("## Status\n")[2].partition("\n## ")[0]
    status = served.status()
    assert [name for name in (*status, *status["engines"][0]) if f"`{name}`" not in section] == []


def test_a_legacy_reply_counts_for_the_call_that_asked(served):
    session = {"session_id": served.post("/v1/stream/omni_init", {}).json()["session_id"]}
    served.post("/v1/stream/prefill", session | {"text": SECRET, "cnt": 1})
    response = served.post("/v1/stream/decode", session | {"stream": True})
    line = line_of(served, response.headers["X-Request-Id"])
    served.post(f"/sessions/{session['session_id']}/close")
    assert (line["engine"], line["turns"], line["outcome"]) == ("0", 1, "ok")


def test_a_legacy_caller_without_an_id_is_not_taken_for_another_key(served):
    alice, bob = (headers(served, name, "legacy") for name in ("alice", "bob"))
    session_id = served.post("/v1/stream/omni_init", {}, headers=alice).json()["session_id"]
    refused = served.post("/v1/stream/prefill", {"text": SECRET}, headers=bob)
    served.post(f"/sessions/{session_id}/close")
    assert refused.json()["error"]["code"] == "no_conversation"


def test_status_names_the_holder_and_the_waiting_and_one_who_leaves_is_logged(served):
    with ThreadPoolExecutor() as threads:
        with Wire(served.url, header=headers(served, "alice", "holder")) as wire:
            wire.init("full_duplex")
            with pytest.raises(requests.Timeout):
                impatient = headers(served, "bob", "impatient")
                requests.post(served.url + CHAT, json=QUESTION, headers=impatient, timeout=(60, 1))
            assert line_of(served, "impatient")["outcome"] == "left"
            bob = threads.submit(served.post, CHAT, QUESTION, headers=headers(served, "bob", "b"))
            served.wait_for_queue(1)
            shown = served.cli("status").stdout
        assert bob.result().ok
    assert "held by alice" in shown and "1. bob" in shown
    assert line_of(served, "holder")["outcome"] == "ok"


def test_logs_finds_the_request_that_a_command_names_even_after_rotation(served):
    failed = served.cli("status", "--api-key", "wrong")
    request_id = failed.stderr.partition("Request id: ")[2].strip()
    line = line_of(served, request_id)
    older = line | {"time": "earlier"}
    (served.home / "logs/requests.jsonl.1").write_text(f'{{"torn\n{json.dumps(older)}\n')
    found = served.cli("logs", "--request", request_id).stdout
    assert list(map(json.loads, found.splitlines())) == [older, line]
    assert served.cli("logs", "--request", request_id[:-1]).returncode == 1


def test_health_checks_fill_no_log(served):
    request_id = served.get("/health").headers["X-Request-Id"]
    assert request_id not in (served.home / "logs/requests.jsonl").read_text()


@pytest.mark.parametrize("path", ["/status", "/metrics"])
def test_polling_is_logged_only_when_it_fails(served, path):
    assert served.get(path, headers=headers(served, "bob", f"good{path}")).ok
    assert served.get(path, headers={"X-Request-Id": f"bad{path}"}).status_code == 401
    assert line_of(served, f"bad{path}")["reason"] == "invalid_api_key"
    assert f"good{path}" not in (served.home / "logs/requests.jsonl").read_text()
    assert count(served, "requests", key="bob", route=path) == 1

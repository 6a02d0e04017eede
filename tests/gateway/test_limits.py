"""Each limit gives a refusal that names it, and leaves the server fit."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.serving import refusal, start_serve
from tests.support.wire import Wire, audio_part, image_part, text_of

INIT = {"type": "session.init", "payload": {"mode": "turn_based"}}
SIZES = "--max-message-mb 2 --max-json-depth 8 --max-audio-seconds 5 --max-image-pixels 10000"


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    arguments = [*SIZES.split(), "--max-queue", 3, "--max-waiting-mb", 3]
    with start_serve(tmp_path_factory.mktemp("limits"), *arguments) as served:
        yield served


@pytest.fixture
def served(sized):
    yield sized
    assert text_of(sized.turn("Hello"))
    assert sized.engines("restarts") == [0]


@pytest.mark.parametrize(
    ("content", "reason", "named"),
    [
        pytest.param("x" * 2**23, "message_too_large", "2 MiB (--max-message-mb)", id="size"),
        pytest.param("x" * 10**6, "context_exceeded", "about 1000000", id="text"),
        pytest.param([[[[[[[]]]]]]], "json_too_deep", "8 levels (--max-json-depth)", id="depth"),
        pytest.param([0] * 200_000, "json_too_complex", "100000", id="values"),
        pytest.param([audio_part(6)], "audio_too_long", "--max-audio-seconds", id="clip"),
        pytest.param(
            [audio_part(3)] * 2, "audio_too_long", "5 s (--max-audio-seconds)", id="clips"
        ),
        pytest.param([image_part(200, 100)], "image_too_large", "--max-image-pixels", id="pixels"),
        pytest.param([image_part(8, 8)] * 200, "context_exceeded", "8192", id="pictures"),
    ],
)
def test_oversized_input(served, content, reason, named):
    found, text = refusal(served.turn(content))
    assert found == reason
    assert named in text


@pytest.mark.parametrize(("extra", "reason"), [(0, "invalid_json"), (1, "message_too_large")])
def test_the_limit_on_a_message_is_exact(served, extra, reason):
    with served.session() as wire:
        wire.send("x" * (2**21 + extra))
        assert refusal(wire.receive())[0] == reason


def test_input_that_piles_up_behind_a_wait_is_refused(served):
    with served.session(), served.wire() as waiter:
        waiter.send(INIT)
        for _ in range(3):
            waiter.ask("x" * 1_500_000)
        assert refusal(waiter.receive())[0] == "input_backlog"


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        pytest.param(b"x" * (2**21 + 1), 413, "message_too_large", id="size"),
        pytest.param(b"[" * 50_000, 400, "json_too_deep", id="depth"),
        pytest.param(b"\xff", 400, "invalid_json", id="encoding"),
    ],
)
def test_bad_http_bodies(served, body, status, reason):
    response = served.post("/v1/stream/omni_init", data=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, reason)


def test_a_full_queue_refuses_at_once_and_those_who_ask_learn_their_place(served):
    with served.session():
        waiters = [served.wire() for _ in range(3)]
        for place, waiter in enumerate(waiters, 1):
            assert waiter.init(queue_updates=True)["position"] == place
        with served.wire() as extra:
            assert refusal(extra.init())[0] == "queue_full"
        response = served.post("/v1/stream/omni_init", {"use_tts": False})
        assert (response.status_code, "Retry-After" in response.headers) == (429, True)
        waiters[0].drop()
        assert [waiter.receive()["position"] for waiter in waiters[1:]] == [1, 2]
        for waiter in waiters:
            waiter.drop()


def test_waiting_clients_share_one_budget_even_for_unfinished_messages(served):
    with served.session(), served.wire() as first, served.wire() as second:
        for waiter in (first, second):
            waiter.send(INIT)
        first.ask("x" * 2_000_000)
        assert first.barrier() == []
        announced = b"\x81\xff" + (2_000_000).to_bytes(8) + bytes(4)
        second.socket.sock.sendall(announced + b"x" * 1_900_000)
        reason, text = refusal(second.receive())
        second.drop()
    assert reason == "waiting_memory_full"
    assert "--max-waiting-mb" in text


@pytest.mark.parametrize("mode", ["turn_based", "full_duplex"])
def test_a_system_prompt_past_the_context_is_refused_before_any_wait(served, mode):
    with served.session(), served.wire() as wire:
        assert refusal(wire.init(mode, system_prompt="x" * 9000))[0] == "context_exceeded"
        response = served.post("/v1/stream/omni_init", {"system_prompt": "x" * 9000})
    assert response.json()["error"]["code"] == "context_exceeded"


def test_a_waiting_request_counts_with_its_whole_body(served):
    init = {"use_tts": False, "session_id": "new", "unused": "x" * 2_000_000}
    with ThreadPoolExecutor() as threads:
        with served.session():
            first = threads.submit(served.post, "/v1/stream/omni_init", init)
            served.wait_for_queue(1)
            second = served.post("/v1/stream/omni_init", init).json()
        served.post(f"/sessions/{first.result().json()['session_id']}/close")
    assert second["error"]["code"] == "waiting_memory_full"


def test_more_messages_than_the_context_has_positions(served):
    response = served.post("/v1/prompt", {"messages": [{"role": "system"}] * 40_000})
    assert response.json()["error"]["code"] == "context_exceeded"


@pytest.mark.parametrize(
    ("flag", "reason"), [("--idle-timeout", "idle_timeout"), ("--max-session", "session_too_long")]
)
def test_a_silent_client_loses_its_engine(home, flag, reason):
    with start_serve(home, flag, 2) as served, served.session() as wire:
        found, text = refusal(wire.receive())
        served.wait_for("ready")
    assert found == reason
    assert flag in text


def test_waiting_has_an_end(home):
    with start_serve(home, "--max-wait", 0.2) as served, served.session(), served.wire() as waiter:
        reason, text = refusal(waiter.init())
    assert reason == "queue_timeout"
    assert "--max-wait" in text


def test_a_client_that_stops_reading_does_not_hold_the_engine(home):
    with start_serve(home, "--send-timeout", 0.5, "--idle-timeout", 3600) as served:
        served.script({"when": "long", "say": " ".join(map(str, range(900)))})
        stuck = Wire(served.url, sockopt=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)])
        stuck.init()
        stuck.ask("long", speech=True, limit=6000)
        assert text_of(served.turn("Hello"))
        assert served.engines("restarts") == [0]
        stuck.drop()


def test_metrics_count_states_queue_and_latency(served):
    served.turn("Hello", speech=True)
    with served.session(), served.wire() as waiter:
        waiter.init(queue_updates=True)
        families = text_string_to_metric_families(served.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["omni_ascend_queue_depth",] == 1
    assert values["omni_ascend_engine_state", "0", "busy"] == 1
    assert values["omni_ascend_engine_restarts_total", "0"] == 0
    for kind in ("queue_wait", "first_text", "first_audio", "turn"):
        assert values[f"omni_ascend_{kind}_seconds_count",] >= 1

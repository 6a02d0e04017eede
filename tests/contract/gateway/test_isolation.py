"""Nothing of one user reaches the next, and nobody can take the engine from another."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.contract.gateway.reading import prompt_length
from tests.support.serving import refusal
from tests.support.wire import CLOSE, audio_part, encode, text_of, text_part, tone

SLOW = {"when": "slowly", "say": "a secret of the first user, told at length " * 6}
SLOW["tokens_per_second"] = 50


def test_others_wait_in_order_and_in_silence(served):
    first, waiters = served.session(), []
    for place in range(3):
        waiters.append(served.wire())
        waiters[-1].send({"type": "session.init", "payload": {"mode": "turn_based"}})
        served.wait_for_queue(place + 1)
    assert served.get("/health").ok
    for leaving, waiter in zip([first, *waiters], waiters, strict=False):
        assert waiter.barrier() == []
        leaving.close()
        assert waiter.receive()["type"] == "session.created"
        assert text_of(waiter.turn("Hello"))
    waiters[-1].close()


def test_a_system_prompt_does_not_outlive_its_session(served):
    content = [text_part("?"), audio_part(1)]
    clean = prompt_length(served, content)
    served.turn("Hello", system="A secret persona. " * 10)
    with served.session(voice={"ref_audio": encode(tone(1))}) as wire:
        assert wire.turn(content, limit=0)[-1]["usage"]["prompt_tokens"] == clean
    served.turn("Hello", system="A secret persona. " * 10)
    assert prompt_length(served, content) == clean


@pytest.mark.parametrize("leave", ["drop", "close", "close route"])
def test_leaving_mid_answer_does_not_touch_the_next_user(served, leave):
    served.script(SLOW)
    expected = served.turn("Hello")[-1]
    for _ in range(3):
        wire = served.session()
        wire.ask("slowly " + "x" * 2000)
        if leave == "close route":
            wire.receive()
            assert served.post(f"/sessions/{wire.session_id}/close").json()["closed"]
        elif leave == "close":
            wire.send_close()
        wire.drop()
        done = served.turn("Hello")[-1]
        assert (done["text"], done["usage"]) == (expected["text"], expected["usage"])


def test_the_close_route_is_never_queued_and_works_once(served):
    with served.session() as wire, served.wire() as waiter:
        waiter.send({"type": "session.init", "payload": {"mode": "turn_based"}})
        served.wait_for_queue(1)
        route = f"/sessions/{wire.session_id}/close"
        assert wire.session_id.startswith(served.status()["node"] + "-")
        assert served.post(route).json() == {
            "ok": True,
            "closed": True,
            "session_id": wire.session_id,
        }
        assert wire.receive()["reason"] == "client_closed"
        assert wire.receive() == {"type": CLOSE, "code": 1000, "reason": "client_closed"}
        assert served.post(route).status_code == 404
        assert waiter.receive()["type"] == "session.created"


def test_a_legacy_call_waits_and_does_not_join_a_live_session(served):
    with ThreadPoolExecutor() as threads:
        with served.session() as wire:
            before = wire.turn("one", limit=0)[-1]["usage"]["prompt_tokens"]
            init = {"media_type": 2, "use_tts": False, "session_id": "new"}
            legacy = threads.submit(served.post, "/v1/stream/omni_init", init)
            served.wait_for_queue(1)
            stray = {"audio_path_prefix": "", "cnt": 1, "text": "x" * 500}
            assert served.post("/v1/stream/prefill", stray).status_code == 409
            assert wire.turn("two", limit=0)[-1]["usage"]["prompt_tokens"] < before + 100
        served.post(f"/sessions/{legacy.result().json()['session_id']}/close").raise_for_status()


def test_a_refused_user_leaves_the_engine_fit(served):
    with served.session() as wire:
        wire.turn([audio_part(1)])
        assert refusal(wire.turn("x" * 9000))[0] == "context_exceeded"
    assert text_of(served.turn("Hello"))


def test_scratch_files_go_with_the_session(served):
    served.turn([audio_part(1), text_part("?")])
    served.wait_for("ready")
    assert [path for path in (served.home / "run/engine-0/tmp").rglob("*") if path.is_file()] == []

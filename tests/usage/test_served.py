"""Counts and limits on every API of a running server."""

import json
import sqlite3
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from omni_ascend.settings.keys import add_key, keys_path, set_limits
from omni_ascend.usage.store import read_usage, store_path
from omni_ascend.usage.tally import Tally
from tests.support.environment import wait_until
from tests.support.live import connect_live
from tests.support.realtime import open_call
from tests.support.serving import refusal, start_serve
from tests.support.wire import encode, text_of, tone

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
SPEECH = {"model": "tts-1", "input": "Good morning.", "voice": "default", "response_format": "pcm"}
LIMIT = "daily_limit_reached"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("counted")
    key = add_key(home, "operator")
    with start_serve(home) as served:
        yield replace(served, key=key)


@pytest.fixture(scope="module")
def recording(served):
    path = served.home / "question.wav"
    path.write_bytes(served.post("/v1/audio/speech", SPEECH | {"response_format": "wav"}).content)
    return path


@pytest.fixture(scope="module")
def spent(served):
    user = holder(served, "spent", tokens_per_day=1)
    assert user.post(CHAT, HELLO).ok
    return user


def holder(served, name, **limits):
    return replace(served, key=add_key(served.home, name, **limits))


def counted(served, name, turns=1):
    def tally():
        days = read_usage(served.home)
        total = sum((days[each] for each in days if each.key == name), Tally())
        return total.turns >= turns and total

    return wait_until(tally, f"{turns} turns of {name}")


def transcribe(served, recording, **fields):
    files = {"file": ("question.wav", recording.read_bytes())}
    return served.post("/v1/audio/transcriptions", files=files, data=fields)


def test_a_chat_counts_what_its_reply_says(served):
    usage = holder(served, "chat").post(CHAT, HELLO).json()["usage"]
    tally = counted(served, "chat")
    assert (tally.turns, tally.prompt_tokens) == (1, usage["prompt_tokens"])
    assert tally.tokens == usage["total_tokens"] and tally.engine_seconds > 0


def test_speech_and_transcription_count_their_seconds(served, recording):
    served.script({"say": SPEECH["input"], "bare": True})  # or it is read a second time
    pcm = holder(served, "reader").post("/v1/audio/speech", SPEECH).content
    served.script()
    assert counted(served, "reader").audio_out_seconds == pytest.approx(len(pcm) / 48_000, abs=0.3)
    assert transcribe(holder(served, "writer"), recording).ok
    with wave.open(str(recording)) as sound:
        seconds = (recording.stat().st_size - 44) / 2 / sound.getframerate()
    assert counted(served, "writer").audio_in_seconds == pytest.approx(seconds, abs=0.3)


def test_a_session_is_counted_and_limited_turn_by_turn(served):
    with holder(served, "session").session() as wire:
        assert text_of(wire.turn("Hello")) and text_of(wire.turn("Again"))
        set_limits(served.home, "session", tokens_per_day=counted(served, "session", 2).tokens)
        closed = wire.turn("Once more")[-1]
    assert closed["reason"] == LIMIT and closed["diagnostic"]["resets_at"]
    assert counted(served, "session").turns == 2


def test_hanging_up_escapes_no_limit(served):
    user = holder(served, "hasty", tokens_per_day=10)
    served.script({"say": " ".join(map(str, range(400))), "tokens_per_second": 50})
    try:
        with user.session() as wire:
            wire.ask("Count")
            assert wire.receive()["kind"] == "text"
        assert user.post(CHAT, HELLO).status_code == 429
    finally:
        served.script()
    tally = counted(served, "hasty")
    assert tally.prompt_tokens > 0 < tally.completion_tokens < 400


def test_requests_that_queued_together_do_not_all_pass(served):
    user = holder(served, "flood", tokens_per_day=1)
    with ThreadPoolExecutor() as threads:
        with served.session():
            replies = [threads.submit(user.post, CHAT, HELLO) for _ in range(3)]
            served.wait_for_queue(3)
        assert sorted(reply.result().status_code for reply in replies) == [200, 429, 429]


@pytest.mark.parametrize("stream", [False, True])
def test_every_http_api_gives_429_and_the_time(spent, recording, stream):
    for response in (
        spent.post(CHAT, HELLO | {"stream": stream}),
        spent.post("/v1/responses", {"input": "Hello", "stream": stream}),
        spent.post("/v1/audio/speech", SPEECH | {"stream_format": "sse" if stream else "audio"}),
        transcribe(spent, recording, stream=json.dumps(stream)),
        spent.post("/v1/stream/omni_init", {}),
    ):
        assert response.status_code == 429, response.url
        error = response.json()["error"]
        assert error["code"] == LIMIT and error["resets_at"] in error["message"]
        left = datetime.fromisoformat(error["resets_at"]) - datetime.now(UTC)
        assert int(response.headers["Retry-After"]) == pytest.approx(left.total_seconds(), abs=60)
        assert response.headers["x-should-retry"] == "false"
    assert spent.get("/v1/models").ok


def test_every_socket_names_the_limit_and_the_time(spent):
    for mode in ("turn_based", "full_duplex"):
        with spent.wire() as wire:
            reason, message = refusal(wire.init(mode))
        assert reason == LIMIT and "The limit ends at 2" in message
    with open_call(spent) as call:
        told = [json.dumps(call.ask("Hello"))]
    with connect_live(spent) as live:
        live.send("session.start", session={})
        told.append(json.dumps(live.until("error")))
    assert all(LIMIT in each and "The limit ends at 2" in each for each in told)


def test_our_jobs_stop_at_the_limit(spent, recording):
    cases = spent.home / "cases.jsonl"
    cases.write_text("".join(json.dumps({"name": n, "prompt": "Hi"}) + "\n" for n in "abc"))
    for words in (["transcribe", recording], ["batch", cases, "-o", spent.home / "out.jsonl"]):
        result = spent.cli(*words, "--url", spent.url, "--api-key", spent.key)
        assert (result.returncode, result.stderr.count("The limit ends at")) == (1, 1), (
            result.stderr
        )
        assert "Trying again" not in result.stderr


def test_a_raised_limit_and_an_expiry_reach_the_running_server(served):
    user = holder(served, "guest", tokens_per_day=1)
    assert [user.post(CHAT, HELLO).status_code for _ in range(2)] == [200, 429]
    set_limits(served.home, "guest", tokens_per_day=10_000)
    with user.session() as wire:
        assert text_of(wire.turn("Hello"))
        set_limits(served.home, "guest", expires=datetime.now(UTC) + timedelta(seconds=0.6))
        reason, message = refusal(wire.receive())
    assert reason == "invalid_api_key" and "guest expired at" in message
    refused = user.post(CHAT, HELLO)
    assert refused.status_code == 401 and "guest expired at" in refused.text
    set_limits(served.home, "guest", expires=None)
    assert user.post(CHAT, HELLO).ok


def test_a_damaged_key_file_lifts_no_limit(served):
    with holder(served, "lucky", tokens_per_day=1).session() as wire:
        assert text_of(wire.turn("Hello"))
        whole = keys_path(served.home).read_text()
        keys_path(served.home).write_text("{")
        events = wire.turn("Hello")
        keys_path(served.home).write_text(whole)
    assert refusal(events)[0] == LIMIT


def test_a_call_is_counted_as_it_goes_and_ends_at_the_limit(served):
    with holder(served, "caller", tokens_per_day=30).session("full_duplex") as wire:
        for _ in range(3):
            wire.append(audio=encode(tone(1)))
            assert wire.receive()["kind"] == "listen"
        wait_until(lambda: counted(served, "caller").audio_in_seconds == 3, "the open call's sound")
        wire.append(audio=encode(tone(1)))
        assert refusal(wire.receive())[0] == LIMIT
    assert (counted(served, "caller").turns, counted(served, "caller").tokens) == (1, 36)
    assert served.post(CHAT, HELLO).ok
    assert served.engines("restarts") == served.engines("reloads")


def test_a_locked_store_stops_no_answer_and_status_names_it(served):
    user = holder(served, "patient")
    with closing(sqlite3.connect(store_path(served.home), 60, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert user.post(CHAT, HELLO).ok
        wait_until(lambda: "usage.sqlite3" in str(served.status()["warnings"]), "the warning")
        assert "cannot be used (database is locked)" in served.cli("status").stdout
        assert user.post(CHAT, HELLO).ok
    assert counted(served, "patient", 2).turns == 2
    wait_until(lambda: "usage.sqlite3" not in str(served.status()["warnings"]), "its end")


def test_counts_outlast_kill_9_and_a_damaged_store_stops_no_start(home):
    key = add_key(home, "alice", tokens_per_day=1)
    with start_serve(home) as served:
        assert replace(served, key=key).post(CHAT, HELLO).ok
        counted(served, "alice")
    with start_serve(home) as served:
        assert replace(served, key=key).post(CHAT, HELLO).status_code == 429
    store_path(home).write_bytes(b"damaged " * 1000)
    with start_serve(home) as served:
        served.key = key
        assert [served.post(CHAT, HELLO).status_code for _ in range(2)] == [200, 429]
        assert "usage.sqlite3 cannot be used (file is not a database)" in str(served.status())

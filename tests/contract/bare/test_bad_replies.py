"""The replies that real weights sometimes give, and what a bare engine makes of them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import websocket

from tests.contract.bare.measures import SPEECH_FLAG
from tests.support.behaviours import ask_for, with_broken_weights
from tests.support.engines import start_bare_engine
from tests.support.environment import wait_until
from tests.support.wire import CLOSE, EOF, audio_of, audio_part, text_of


@pytest.fixture
def start_broken(engine_kind, tmp_path):
    def start(fault):
        kind, env = with_broken_weights(engine_kind, tmp_path, fault)
        engine = stack.enter_context(start_bare_engine(kind, tmp_path, env=env))
        return engine.warm_up(use_tts=False)

    with ExitStack() as stack:
        yield start


def reply(engine, content, limit=100, **payload):
    with engine.session(**payload) as wire:
        events = wire.turn(content, limit=limit)
    assert text_of(events) == events[-1]["text"]
    return text_of(events)


def is_ordinary(text):
    return text.startswith(("Hello, this is", "[simulated] I received"))


def assert_floods_until_closed(engine, wire, content):
    wire.ask(content, limit=10)
    wait_until(lambda: "max_tgt_len = 10," in engine.log(), "the turn")
    patience = wire.socket.gettimeout()
    wire.socket.settimeout(1)
    with pytest.raises(websocket.WebSocketTimeoutException):
        wire.receive()
    wire.socket.settimeout(patience)
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(engine.post, f"/sessions/{wire.session_id}/close")
        assert [event["type"] for event in wire.until(EOF)] == ["session.closed", CLOSE, EOF]
        assert closing.result().json()["closed"]


@pytest.mark.parametrize(
    ("behaviour", "unit"),
    [
        ("zeros", " 0,"),
        ("one-sentence", " Round we go once more."),
        ("laughter", "哈"),
        ("question-marks", "?"),
        ("slashes", "/"),
    ],
)
def test_a_loop_runs_to_the_token_limit_and_spares_the_next_session(engine, behaviour, unit):
    question = ask_for(engine, behaviour)
    short, long = (reply(engine, question, limit) for limit in (300, 600))
    assert len(long) == pytest.approx(2 * len(short), abs=len(unit))
    assert len(short) >= 100
    assert (unit * 2000).startswith(long)
    assert is_ordinary(reply(engine, "Hello"))


def test_a_reply_can_open_with_newlines(engine):
    text = reply(engine, ask_for(engine, "leading-newlines"))
    assert text.startswith("\n" * 11 + "Hello,")
    assert text.endswith("alike.")


@pytest.mark.parametrize(
    ("behaviour", "count"), [("nothing", 0), ("400-words", 400), ("1700-tokens", 1700)]
)
def test_a_reply_of_any_length_ends_by_itself(engine, behaviour, count):
    question = "A long preamble. " * 100 + ask_for(engine, behaviour) + " And more." * 10
    assert len(reply(engine, question, limit=2000).split()) == count


def test_an_empty_spoken_reply_still_has_a_flag_and_a_moment_of_sound(engine):
    with engine.session() as wire:
        events = wire.turn(ask_for(engine, "nothing"), speech=True)
        wait_until((engine.scratch / wire.session_id / SPEECH_FLAG).exists, "the flag")
        events += wire.barrier()
    assert (text_of(events), len(audio_of(events))) == ("", 2880)


def test_a_silent_flood_ignores_the_token_limit_and_ends_on_a_close_request(engine):
    with engine.session() as wire:
        assert_floods_until_closed(engine, wire, ask_for(engine, "silent-flood"))
    assert is_ordinary(reply(engine, "Hello"))


@pytest.mark.parametrize(
    ("fault", "text"), [("says-question-marks", "?" * 100), ("says-nothing", "")], ids=["?", "none"]
)
def test_broken_weights_spoil_every_reply(start_broken, fault, text):
    engine = start_broken(fault)
    assert [reply(engine, each, use_tts=False) for each in ("Hi", [audio_part(1)])] == [text] * 2


def test_broken_weights_can_flood_any_turn(start_broken):
    engine = start_broken("floods-newlines")
    with engine.session(use_tts=False) as wire:
        assert_floods_until_closed(engine, wire, "Hello")


def test_weights_can_fail_on_long_clips_alone(start_broken):
    engine = start_broken("long-clips-degenerate")
    for hertz in (440, 0):
        assert reply(engine, [audio_part(27, hertz)], use_tts=False) == "?" * 100
        assert is_ordinary(reply(engine, [audio_part(26.8, hertz)], use_tts=False))

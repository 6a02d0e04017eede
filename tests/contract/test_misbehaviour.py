"""What the real model has been seen to do, through the gateway."""

import pytest

from tests.support.behaviours import ask_for, with_broken_weights
from tests.support.environment import PATIENCE
from tests.support.serving import start_serve
from tests.support.wire import audio_of, text_of


@pytest.fixture(scope="module")
def server(engine_kind, tmp_path_factory):
    stall = (10 if engine_kind.real else 3) * PATIENCE
    arguments = [*engine_kind.serve_arguments, "--context", 2048, "--stall-timeout", stall]
    with start_serve(tmp_path_factory.mktemp("served"), *arguments) as served:
        yield served


@pytest.fixture
def served(server):
    """None of this needs a restart, and none of it reaches the next user."""
    before, usual = server.engines("pid"), server.turn("Hello")[-1]["text"]
    yield server
    following = server.turn("Hello")
    assert (text_of(following), len(audio_of(following))) == (usual, 0)
    assert server.engines("pid") == before, server.engines("last_error")


def ending(events):
    done = events[-1]
    assert done["text"] == text_of(events)
    return done["finish_reason"], [warning["reason"] for warning in done.get("warnings", [])]


@pytest.mark.parametrize(
    "behaviour", ["zeros", "one-sentence", "laughter", "question-marks", "slashes", "silent-flood"]
)
def test_a_degenerate_reply_ends_with_a_warning(served, behaviour):
    events = served.turn(ask_for(served, behaviour), limit=-1)
    assert ending(events) == ("length", ["degenerate_output"])
    assert len(text_of(events)) <= (50 if behaviour in ("question-marks", "slashes") else 400)


def test_a_degenerate_spoken_reply_ends_too(served):
    events = served.turn(ask_for(served, "slashes"), speech=True)
    assert ending(events) == ("length", ["degenerate_output", "speech_incomplete"])


def test_an_empty_reply_is_named(served):
    assert ending(served.turn(ask_for(served, "nothing"))) == ("stop", ["empty_reply"])


def test_leading_newlines_are_dropped(served):
    events = served.turn(ask_for(served, "leading-newlines"))
    assert text_of(events).startswith("Hello")
    assert ending(events) == ("stop", [])


def test_a_long_spoken_reply_stays_within_the_speech_context_and_says_so(served):
    events = served.turn(ask_for(served, "1700-tokens"), speech=True, limit=-1)
    assert ending(events) == ("length", ["speech_incomplete"])
    assert 200 <= events[-1]["usage"]["completion_tokens"] <= 220
    assert "failed for chunk" not in (served.home / "logs/engine-0.log").read_text()[-20_000:]


def test_a_stopped_spoken_reply_frees_the_engine(served):
    question = ask_for(served, "400-words")
    served.script({"when": "Please", "say": " word", "repeat": 50, "tokens_per_second": 50})
    wire = served.session()
    wire.ask(question, speech=True)
    assert wire.receive()["kind"] == "text"
    wire.drop()


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("says-question-marks", "question marks"),
        ("says-nothing", "with nothing"),
        ("floods-newlines", "blank lines"),
    ],
)
def test_broken_weights_are_never_ready(engine_kind, tmp_path, home, fault, named):
    kind, env = with_broken_weights(engine_kind, tmp_path, fault)
    arguments = [*kind.serve_arguments, "--stall-timeout", 3 if kind.real else 1]
    with start_serve(home, *arguments, env=env, wait=False) as served:
        assert served.exit_code() == 1
        last_line = " ".join(served.output().partition("Gave up")[2].split())
        assert (named in last_line, "likely cause" in last_line) == (True, True)
        assert "Ready at" not in served.output()

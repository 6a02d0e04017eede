"""A call ends early only for somebody else who waits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from omni_ascend.gateway.limits.held_calls import HeldCall, HeldCalls
from omni_ascend.protocol.caller import Caller
from omni_ascend.settings import Settings
from tests.support.serving import refusal, start_serve
from tests.support.wire import Wire, encode, text_of


def ended(home, callers, engines, now, **settings):
    held = HeldCalls(Settings(home, **settings))
    held.calls += [HeldCall(Caller(name), 0) for name in callers]
    errors = [held.reason_to_end(call, engines, now) for call in held.calls]
    return [error and error.reason for error in errors]


@pytest.mark.parametrize(
    ("callers", "engines", "now", "reasons"),
    [
        ("a", 1, 59, [None]),
        ("a", 1, 60, ["call_silent"]),
        ("aa", 2, 1, [None, "too_many_calls"]),
        ("aaa", 3, 1, [None, None, "too_many_calls"]),
        ("aab", 3, 1, [None, "too_many_calls", None]),
        ("aa", 3, 1, [None, None]),
        ("ab", 2, 1, [None, None]),
    ],
)
def test_which_call_gives_way(home, callers, engines, now, reasons):
    assert ended(home, callers, engines, now) == reasons


def test_the_limit_for_a_caller_can_be_raised(home):
    assert ended(home, "aa", 2, 1, max_calls_per_caller=2) == [None, None]


def chat_from_elsewhere(served):
    with Wire(served.url, socket=served.socket_from("127.0.0.2")) as wire:
        assert wire.init()["type"] == "session.created"
        return text_of(wire.turn("Hello"))


def test_a_silent_call_ends_when_another_caller_waits(home):
    with start_serve(home, "--call-silence", 0.5) as served, ThreadPoolExecutor() as threads:
        with served.session("full_duplex") as call:
            call.append(audio=encode(bytes(64_000)))
            chat = threads.submit(chat_from_elsewhere, served)
            reason, message = refusal(call.until("session.closed"))
        assert reason == "call_silent" and "--call-silence" in message
        assert "Hello" in chat.result()


def test_of_two_calls_on_all_engines_the_newer_gives_way(home):
    with start_serve(home, "--replicas", 2) as served, served.session("full_duplex") as first:
        with served.session("full_duplex") as second:
            assert "Hello" in chat_from_elsewhere(served)
            assert refusal(second.until("session.closed"))[0] == "too_many_calls"
        first.append(audio=encode(bytes(64_000)))
        assert first.receive()["type"] != "session.closed"

"""What cannot be delivered is refused by name, and the engine never sees it."""

import pytest

from tests.support.serving import refusal
from tests.support.wire import CLOSE, audio_part, encode, text_part


def message(*parts, role="user"):
    return {"messages": [{"role": role, "content": list(parts)}]}


@pytest.mark.parametrize(
    ("fields", "reason", "named"),
    [
        (message({"type": "audio", "data": "@@@@"}), "invalid_base64", "content[0].data"),
        (message({"type": "audio", "data": encode(b"abcde")}), "invalid_media", "content[0]"),
        (message({"type": "image", "data": encode(b"x" * 400)}), "invalid_media", "content[0]"),
        (message({"type": "video", "data": encode(b"x" * 400)}), "invalid_media", "content[0]"),
        (
            message({"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.jpg"}}),
            "remote_url",
            "image_url.url",
        ),
        (message({"type": "folder"}), "unsupported_part", "'folder'"),
        (message({"type": "file"}), "invalid_input", "file_data"),
        (message(text_part("\ud800")), "invalid_input", "surrogate"),
        (message(text_part("x"), role="tool"), "invalid_input", "'tool'"),
        (message(text_part("x"), role="assistant"), "invalid_input", "last message"),
        (message(), "empty_messages", "empty"),
        (message(text_part("x")) | {"frames": ["AAAA"]}, "invalid_input", "input.frames"),
        (message(text_part("x")) | {"text": "also this"}, "invalid_input", "input.text"),
        ({"messages": []}, "empty_messages", "messages"),
        ({"audio": audio_part(1)["data"]}, "mode_mismatch", "messages"),
        (
            message(text_part("x")) | {"generation": {"max_new_tokens": "9"}},
            "invalid_input",
            "max_new",
        ),
    ],
)
def test_bad_input(served, fields, reason, named):
    with served.session() as wire:
        wire.append(**fields)
        found, text = refusal(wire.receive())
        assert wire.receive()["type"] == CLOSE
    assert found == reason
    assert named in text


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        ("{oops", "invalid_json"),
        ("[]", "invalid_input"),
        ({"type": "response.cancel"}, "unexpected_message_type"),
        (b"abc", "invalid_input"),
    ],
)
def test_bad_messages(served, first, sent, reason):
    with served.wire() if first else served.session() as wire:
        wire.send(sent)
        assert refusal(wire.receive())[0] == reason


def test_a_prompt_past_the_context_is_refused_with_both_numbers(served):
    reason, text = refusal(served.turn("x" * 5000, system="s"))
    assert reason == "context_exceeded"
    assert "5049" in text
    assert "4096" in text


def test_the_token_limit_is_exact_and_named(served):
    whole = served.turn("Hello there")[-1]
    assert whole["finish_reason"] == "stop"
    count = whole["usage"]["completion_tokens"]
    for limit in (1, 3, count - 1):
        done = served.turn("Hello there", limit=limit)[-1]
        assert (done["finish_reason"], done["usage"]["completion_tokens"]) == ("length", limit)
        assert whole["text"].startswith(done["text"])
    assert served.turn("Hello there", limit=count)[-1]["finish_reason"] == "stop"


def test_sampling_settings_are_named_and_not_passed_on(served):
    with served.session(config={"temperature": 2.0, "\ud800": 1}) as wire:
        assert wire.created["ignored"] == ["payload.config.temperature", "payload.config.\ud800"]
        assert wire.turn("Hello")[-1]["type"] == "response.done"
    assert all(entry["temperature"] != 2.0 for entry in served.journal())

"""A reply that we end early keeps its figures, and leaves the engine sound."""

import json

from tests.support.environment import wait_until
from tests.support.wire import text_of

ASK = {"messages": [{"role": "user", "content": "Hello"}]}


def test_a_reply_that_ends_at_a_stop_string_is_logged_like_any_other(served):
    whole = served.post("/v1/chat/completions", ASK).json()["choices"][0]["message"]["content"]
    stop = whole.split()[2]
    response = served.post("/v1/chat/completions", ASK | {"stop": stop})
    (choice,), usage = response.json()["choices"], response.json()["usage"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (whole.split(stop)[0], "stop")

    def line():
        lines = (served.home / "logs/requests.jsonl").read_text().split("\n")[:-1]
        return [e for e in map(json.loads, lines) if e["id"] == response.headers["X-Request-Id"]]

    (logged,) = wait_until(line, "the request's line")
    assert logged["turns"] == 1
    assert logged["prompt_tokens"] == usage["prompt_tokens"] > 0
    assert logged["completion_tokens"] == usage["completion_tokens"] > 0
    assert text_of(served.turn("Hello")) == whole


def test_a_spoken_reply_with_a_tiny_limit_is_no_fault_of_the_engine(served):
    restarts = served.restarts()
    response = served.post("/v1/chat/completions", ASK | {"max_tokens": 2, "modalities": ["audio"]})
    assert response.ok, response.text
    assert response.json()["choices"][0]["finish_reason"] == "length"
    assert [each["reason"] for each in response.json()["warnings"]] == ["speech_incomplete"]
    assert served.restarts() == restarts

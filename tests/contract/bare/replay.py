"""Play the client's side of a recorded trace, and compare what the engine does with the record.

What the model says is not compared, nor how text and speech are divided among deltas. Everything
else is: the order of events, their fields, and the positions that the prompts took.
"""

import json
import re
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from omni_ascend.simulator.model.description import PREFIX
from omni_ascend.simulator.model.vocabulary import reply_tokens
from tests.support.environment import PATIENCE
from tests.support.wire import CLOSE, EOF, Wire, encode, positions, tone

TRACES = Path(__file__).parents[1] / "traces"
HANG_SECONDS = 1.5
TIMED_OUT = "client timed out"
# Made on other threads than the text, so their place among the events varies.
UNORDERED = ("audio", "listen")


def load(name):
    lines = [json.loads(line) for line in (TRACES / f"{name}.jsonl").read_text().splitlines()]
    # A request is recorded when it returns, which for a close is after the events that it causes.
    for index, line in enumerate(lines):
        if line["data"].get("response") and "closed" in line["data"]["response"]:
            cause = next(n for n in range(index, 0, -1) if "session_id" in lines[n]["data"])
            lines.insert(cause, {"dir": "begin_close", "data": {}, "conn": lines[cause]["conn"]})
            break
    return lines


def token_count(text):
    return len(reply_tokens(text) if text.startswith(PREFIX) else text.split())


class Connection:
    def __init__(self, url):
        self.wire = Wire(url)
        self.backlog = deque()
        self.unordered = {}
        self.recorded_kind = None
        self.inputs = 0
        self.extra_tokens = 0  # by which the answers so far were longer than the recorded ones

    def read(self):
        event = self.wire.receive()
        if event.get("audio") or event.get("kind") == "listen":
            self.unordered.setdefault(event.get("kind", "audio"), event)
        if event.get("kind") not in UNORDERED:
            self.backlog.append(event)
        return event

    def next_event(self, *, skip_text):
        while True:
            while not self.backlog:
                self.read()
            event = self.backlog.popleft()
            if not (skip_text and event.get("kind") == "text"):
                return event

    def first_of(self, kind):
        while kind not in self.unordered:
            assert self.read()["type"] != EOF, f"no {kind} came"
        return self.unordered[kind]


class Replay:
    def __init__(self, engine, *, compare_positions=True, quiet_from=None):
        self.engine, self.compare_positions, self.quiet_from = engine, compare_positions, quiet_from
        self.connections, self.session_ids = {}, {}
        self.pool, self.closing, self.stream = ThreadPoolExecutor(), None, None

    def run(self, name):
        try:
            for line in load(name):
                getattr(self, line["dir"])(line["data"], line.get("conn"))
        finally:
            for connection in self.connections.values():
                connection.wire.drop()
            self.pool.shutdown(wait=False)

    def send(self, data, name):
        if name not in self.connections:
            self.connections[name] = Connection(self.engine.url)
        connection = self.connections[name]
        connection.inputs += data.get("type") == "input.append"
        hertz = 0 if self.quiet_from and connection.inputs >= self.quiet_from else 440
        if "ws" in data:
            connection.wire.send_close()
        elif "binary" in data:
            connection.wire.send(bytes(data["binary"]["bytes"]))
        else:
            try:
                connection.wire.send(data.get("raw_text") or with_media(data, hertz))
            except ConnectionError:  # the engine hangs up in the middle of too large a message
                assert len(json.dumps(with_media(data, hertz))) > 16 * 2**20

    def recv(self, recorded, name):
        connection, kind = self.connections[name], recorded.get("kind")
        if kind in UNORDERED:
            event = connection.first_of(kind)
            assert event["type"] == "response.done" or event.keys() == recorded.keys()
        elif kind != "text" or connection.recorded_kind != "text":
            event = connection.next_event(skip_text=connection.recorded_kind == "text")
            # A delta that is already on its way can land anywhere among the closing messages.
            if "ws" not in recorded and recorded["type"] != "session.closed":
                connection.recorded_kind = kind
            if "ws" in recorded:
                self._compare_ending(connection, event, recorded)
            else:
                self._compare_event(connection, event, recorded)

    def _compare_ending(self, connection, event, recorded):
        if recorded["ws"] == "eof":
            assert event == {"type": EOF}
            return
        assert event == {"type": CLOSE, "code": recorded["code"], "reason": recorded["reason"]}
        if not recorded["reason"]:
            assert connection.read() == {"type": EOF}

    def _compare_event(self, connection, event, recorded):
        assert event.keys() == recorded.keys(), event
        self.session_ids.setdefault(recorded["session_id"], event["session_id"])
        assert re.fullmatch("[0-9a-f]{32}", event["session_id"])
        for key in ("type", "kind", "mode", "reason", "session_id", "response_id"):
            assert event.get(key) == self._translate(recorded.get(key)), event
        if "metrics" in recorded:
            assert event["metrics"].keys() - {"n_tts_tokens"} == recorded["metrics"].keys()
        if event["type"] == "response.done":
            assert bool(event["text"]) == bool(recorded["text"])
            assert recorded["audio"] or event["audio"] is None
            connection.extra_tokens += token_count(event["text"]) - token_count(recorded["text"])
        if event["type"] == "session.created" or ("audio" in event and self.compare_positions):
            assert positions(event) - connection.extra_tokens == positions(recorded)

    def begin_close(self, _, name):
        path = f"/sessions/{self.connections[name].wire.session_id}/close"
        self.closing = self.pool.submit(self.engine.post, path)

    def http(self, recorded, _):
        if "method" not in recorded:
            self._compare_stream(recorded)
        elif recorded.get("response") == TIMED_OUT:
            with pytest.raises(requests.Timeout):
                self._request(recorded, HANG_SECONDS)
        elif "content_type" in recorded:
            self.stream = Stream(lambda timeout: self._request(recorded, timeout))
        else:
            pending, self.closing = self.closing, None
            response = pending.result() if pending else self._request(recorded, 120 * PATIENCE)
            assert response.status_code == recorded["status"]
            models = str(self.engine.folder / "models")
            expected = self._translate(json.dumps(recorded["response"])).replace("MODELS", models)
            assert response.json() == json.loads(expected)

    def _compare_stream(self, recorded):
        if recorded.get("sse_end") == TIMED_OUT:
            with pytest.raises(requests.ConnectionError, match="timed out"):
                self.stream.read(HANG_SECONDS)
        elif "sse" in recorded:
            self.stream.recorded.append(recorded["sse"])
        else:
            assert without_words(self.stream.read()) == without_words(self.stream.recorded)

    def _request(self, recorded, timeout):
        url = self.engine.url + self._translate(recorded["path"])
        return requests.request(recorded["method"], url, json=recorded["request"], timeout=timeout)

    def exit(self, recorded, _):
        assert self.engine.exit_code() == recorded["returncode"]

    def _translate(self, text):
        return text and re.sub("[0-9a-f]{32}", lambda old: self.session_ids[old[0]], text)


class Stream:
    """A decode, which is sent once the record has told how it ends."""

    def __init__(self, request):
        self.request, self.recorded = request, []

    def read(self, timeout=120 * PATIENCE):
        response = self.request(timeout)
        assert response.headers["Content-Type"] == "text/event-stream"
        return response.content.decode().removesuffix("\n\n").split("\n\n")


def without_words(events):
    blanked = (re.sub(r'"content":".+","end', '"content":"...","end', event) for event in events)
    return list(dict.fromkeys(blanked))


def with_media(value, hertz):
    """Put sound and bytes where the record has only their sizes."""
    if isinstance(value, list):
        return [with_media(item, hertz) for item in value]
    if not isinstance(value, dict):
        return value
    if "float32_samples" in value:
        return encode(tone(value["float32_samples"] / 16000, hertz))
    if "bytes" in value:
        return encode(bytes(value["bytes"]))
    return {key: with_media(item, hertz) for key, item in value.items()}

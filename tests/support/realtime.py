"""Talk to /v1/realtime with the real `openai` package, and hold every event to its types."""

import base64
import json
from contextlib import contextmanager

import numpy as np
import openai
import soxr
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from tests.support import samples, voices

_EVENTS = TypeAdapter(RealtimeServerEvent)
MANUAL = {"input": {"turn_detection": None}}


def pcm16(sound):
    """16 kHz samples as the route takes them."""
    return (
        np.rint(soxr.resample(sound, samples.RATE, 24_000).clip(-1, 1) * 32767)
        .astype("<i2")
        .tobytes()
    )


def utterance(seconds=1.5):
    """Speech, with a pause before it and enough silence after it to end the turn."""
    return np.concatenate([samples.silence(0.5), voices.speech(seconds), samples.silence(1)])


def types(events):
    """In order, with each run of deltas as one `delta`."""
    names = ["delta" if event["type"].endswith(".delta") else event["type"] for event in events]
    return [name for at, name in enumerate(names) if names[at - 1 : at + 1] != ["delta"] * 2]


def of_type(events, ending):
    return [event for event in events if event["type"].endswith(ending)]


def text_of(events):
    deltas = [event for event in events if event["type"].endswith(("text.delta", "script.delta"))]
    return "".join(event["delta"] for event in deltas)


def sound_of(events):
    return b"".join(base64.b64decode(event["delta"]) for event in of_type(events, "audio.delta"))


class Call:
    def __init__(self, connection):
        self.connection = connection
        self._ids = set()
        self.session = self.until("session.created")[0]["session"]

    def send(self, kind, **fields):
        self.connection.send({"type": kind, **fields})

    def next(self):
        raw = self.connection.recv_bytes()
        _EVENTS.validate_json(raw, strict=True)
        event = json.loads(raw)
        assert event["event_id"] not in self._ids
        self._ids.add(event["event_id"])
        return event

    def until(self, ending):
        """The events up to one whose type ends so. An error on the way fails the test."""
        events = [self.next()]
        while not events[-1]["type"].endswith(ending):
            assert events[-1]["type"] != "error", events[-1]
            events.append(self.next())
        return events

    def error(self, kind, **fields):
        self.send(kind, event_id="mine", **fields)
        error = self.until("error")[-1]["error"]
        assert error["event_id"] == "mine"
        return error

    def update(self, **session):
        self.connection.session.update(session={"type": "realtime", **session})
        return self.until("session.updated")[-1]

    def settled(self):
        """The events that all that has been sent has caused at once."""
        self.send("session.update", session={})
        return self.until("session.updated")[:-1]

    def add(self, *content, role="user", previous=None, **fields):
        kind = "output_text" if role == "assistant" else "input_text"
        parts = [
            {"type": kind, "text": part} if isinstance(part, str) else part for part in content
        ]
        item = {"type": "message", "role": role, "content": parts, **fields}
        self.send("conversation.item.create", item=item, previous_item_id=previous)
        return self.until("conversation.item.done")[-1]

    def respond(self, **response):
        self.connection.response.create(response=response)
        return self.until("response.done")

    def ask(self, *content, **response):
        self.add(*content)
        return self.respond(**response)

    def retrieve_sound(self, item_id):
        self.send("conversation.item.retrieve", item_id=item_id)
        return base64.b64decode(self.until("item.retrieved")[-1]["item"]["content"][0]["audio"])

    def append(self, data, piece=4800):
        for start in range(0, len(data), piece):
            audio = base64.b64encode(data[start : start + piece]).decode()
            self.connection.input_audio_buffer.append(audio=audio)

    def say(self, sound):
        self.append(pcm16(sound))


@contextmanager
def open_call(served, query=None, **session):
    with (
        openai.OpenAI(base_url=served.url + "/v1", api_key=served.key or "unused") as client,
        client.realtime.connect(model="gpt-realtime", extra_query=query or {}) as connection,
    ):
        call = Call(connection)
        if session:
            call.session = call.update(**session)["session"]
        yield call

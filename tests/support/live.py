"""Call /v1/live/sessions with the real `openai` package, and hold every event to its types."""

import base64
import json
from contextlib import contextmanager

import numpy as np
import openai
from openai.types.live import ServerEvent
from pydantic import TypeAdapter

from omni_ascend.protocol.duplex import OPENING_LISTENS
from tests.support.realtime import sound_of, text_of
from tests.support.samples import silence, tone

_EVENTS = TypeAdapter(ServerEvent)
PCM_16K = {"format": {"type": "audio/pcm", "rate": 16_000}}


def question(hertz=440):
    """Sound through the opening listens, and then the quiet second that gets an answer."""
    return np.concatenate([tone(OPENING_LISTENS, hertz), silence(1)])


def is_audible(event):
    return bool(np.any(np.abs(np.frombuffer(sound_of([event]), "<i2")) > 300))


class LiveClient:
    def __init__(self, connection):
        self.connection = connection
        # All that has arrived.
        self.events = []

    def send(self, kind, **fields):
        self.connection.send({"type": kind, **fields})

    def start(self, **session):
        session = {"model": "gpt-live-1", "audio": PCM_16K, **session}
        self.connection.session.start(session=session, event_id="start")

    def append(self, data):
        self.connection.session.input_audio.append(audio=base64.b64encode(data).decode())

    def say(self, sound):
        self.append(np.rint(sound * 32767).astype("<i2").tobytes())

    def next(self):
        raw = self.connection.recv_bytes()
        _EVENTS.validate_json(raw, strict=True)
        self.events.append(json.loads(raw))
        return self.events[-1]

    def until(self, wanted):
        """The next event of this type or code, or that this accepts. An error fails the test."""
        while True:
            event = self.next()
            if wanted(event) if callable(wanted) else wanted in (event["type"], event.get("code")):
                return event
            assert event["type"] != "error", event

    def until_said(self, words):
        """The transcript is spread over the speech, so words come in pieces."""
        self.until(lambda _: words in text_of(self.events))

    def error(self, kind, **fields):
        self.send(kind, event_id="mine", **fields)
        error = self.until("error")["error"]
        assert error["client_event_id"] == "mine"
        return error

    def close(self):
        self.connection.session.close(event_id="bye")
        return self.until("session.closed")


@contextmanager
def connect_live(served):
    with (
        openai.OpenAI(base_url=served.url + "/v1", api_key=served.key or "unused") as client,
        client.live.connect() as connection,
    ):
        yield LiveClient(connection)


@contextmanager
def live_call(served, **session):
    with connect_live(served) as call:
        call.start(**session)
        call.started = call.until("session.started")
        yield call

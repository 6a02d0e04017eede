"""The kinds of client in a soak run. Each checks that what it gets is its own answer."""

import json
import re

from tests.support.wire import (
    audio_of,
    audio_part,
    encode,
    image_part,
    positions,
    text_of,
    text_part,
    tone,
)

SENTENCE = "Hello, this is the tiny stand-in model and every reply from it sounds alike."
CLOSING = 8


class NamedError(Exception):
    """The server ended the visit, and said why."""


class Visitor:
    """It keeps to the omni engine, also where there are `both` kinds."""

    def __init__(self, served, real, number, random, both=False):
        self.served, self.real, self.random, self.both = served, real, random, both
        self.number = number
        self.omni = {"engine": "omni"} if both else {}
        self.reused = 0
        self.mark = f"m{number}m"
        # The stand-in always says the same, so a prompt is told from others by its length.
        self.question = self.mark + "." * random.randrange(40)

    def text(self):
        with self._session() as wire:
            for _ in range(self.random.randint(1, 2)):
                self._check(wire.turn(self.question, system=self.mark, generation=self.omni))

    def media(self):
        hertz = self.random.randrange(200, 900, 10)
        content = [text_part(self.question), audio_part(1, hertz), image_part(64, 48)]
        with self._session() as wire:
            said = self._check(wire.turn(content, system=self.random.choice([None, self.mark])))
        assert self.real or f"at {hertz} Hz, image 64x48" in said, said

    def speech(self):
        with self._session() as wire:
            events = wire.turn(self.question, speech=True, system=self.mark)
        said = self._check(events, speech=True)
        seconds = len(audio_of(events)) / 24_000
        assert abs(seconds - (3.3 if self.real else 0.04 * len(said))) < 0.15, seconds

    def legacy(self):
        session = self._post("/v1/stream/omni_init", {"use_tts": False, "session_id": "new"})
        try:
            self._post("/v1/stream/prefill", session | {"cnt": 1, "text": self.question})
            said = self._post("/v1/stream/decode", session | {"stream": False})["content"]
            assert (self.both and said == SENTENCE) or self._own(said)  # it cannot choose
        finally:
            self.served.post(f"/sessions/{session['session_id']}/close")

    def openai(self):
        body = {"model": "any", "messages": [{"role": "user", "content": self.question}]}
        self._own(
            self._post("/v1/chat/completions", body | self.omni)["choices"][0]["message"]["content"]
        )

    def follow_up(self):
        """Its second request may find the first one's context, or somebody else's."""
        messages = [{"role": "user", "content": self.question}]
        for earlier in range(3):
            body = {"model": "any", "messages": messages, **self.omni}
            reply = self._post("/v1/chat/completions", body)
            said = self._own(reply["choices"][0]["message"]["content"])
            assert self.real or not earlier or f"{earlier} earlier turn" in said, said
            cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
            assert earlier or not cached, "a new conversation found a context"
            self.reused += bool(cached)
            messages += [{"role": "assistant", "content": said}, messages[0]]

    def idle_between_turns(self):
        with self._session() as wire:
            self._check(wire.turn(self.question, generation=self.omni))
            self.openai()  # with one engine, this is answered only if the session yields
            said = self._check(wire.turn(self.question, generation=self.omni))
        assert self.real or "1 earlier turn" in said, said

    def call(self):
        with self.served.wire() as wire:
            raise_if_closed(wire.init("full_duplex", system_prompt=self.mark))
            wire.append(audio=encode(tone(1)))
            event = wire.receive()
            if event["type"] == "session.closed":
                raise_if_closed(event)
            assert event["kind"] == "listen", event

    def leave_the_queue(self):
        wire = self.served.wire()
        wire.send({"type": "session.init", "payload": {"mode": "turn_based"}})
        wire.ask(self.question)
        wire.drop()

    def cancel(self):
        wire = self._session()
        wire.ask([text_part("slowly " + self.mark), audio_part(1)], system=self.mark)
        if self.random.random() < 0.7:
            wire.receive()
        if self.random.random() < 0.5:
            self.served.post(f"/sessions/{wire.session_id}/close")
        wire.drop()

    def bad_input(self):
        content, reason = self.random.choice(
            [
                ([{"type": "audio", "data": "@@@"}], "invalid_base64"),
                ([{"type": "image", "data": "AAAA"}], "invalid_media"),
                ("x" * 20_000, "context_exceeded"),
                ([], "empty_messages"),
            ]
        )
        with self._session() as wire:
            closed = wire.turn(content)[-1]
        assert closed.get("reason") == reason, closed

    def _session(self):
        wire = self.served.wire()
        raise_if_closed(wire.init())
        return wire

    def _post(self, route, body):
        reply = json.loads(self.served.post(route, body).content)
        if "error" in reply:
            raise NamedError(reply["error"]["code"])
        return reply

    def _check(self, events, speech=False):
        done = events[-1]
        raise_if_closed(done)
        assert done["text"] == text_of(events), events
        assert speech or not len(audio_of(events)), "speech that nobody asked for"
        usage = done["usage"]["prompt_tokens"] + done["usage"]["completion_tokens"]
        # Beside a text engine, the gateway counts in the stand-in's tokens and the simulator not.
        if self.real or not self.both:
            assert positions(done) == usage + 1 + CLOSING, (done["metrics"], done["usage"])
        return self._own(done["text"])

    def _own(self, said):
        if self.real:
            assert said == SENTENCE, said
        else:
            assert set(re.findall(r"m\d+m", said)) == {self.mark}, said
        return said


def raise_if_closed(event):
    if event["type"] == "session.closed":
        assert event["diagnostic"]["message"]
        raise NamedError(event["reason"])
    assert event["type"] in ("session.created", "response.done"), event


WEIGHTS = {
    Visitor.text: 30,
    Visitor.media: 20,
    Visitor.speech: 4,
    Visitor.legacy: 8,
    Visitor.openai: 8,
    Visitor.follow_up: 8,
    Visitor.idle_between_turns: 4,
    Visitor.call: 1,
    Visitor.leave_the_queue: 5,
    Visitor.cancel: 15,
    Visitor.bad_input: 10,
}

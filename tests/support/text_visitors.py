"""The clients of the text engine in a soak run, on the scripted stand-in.

That says the same to everyone, so each client makes its answer its own in other ways: by where a
long reply is cut, by the engine's count of the prompt, or by a grammar that only its mark fits.
"""

import json
import re

from scripts.stand_in.replies import TRIGGERED
from tests.support.visitors import SENTENCE, NamedError, Visitor, raise_if_closed
from tests.support.wire import Wire, audio_part, text_of, text_part

LONG_REPLY, WORDS = TRIGGERED["1700-tokens"]
# For when the simulator answers in the text engine's place.
SIMULATOR_RULE = {"when": r"sign (m\d+m)", "say": r'{"mark": "\1"}'}


def prompt_tokens(messages):
    """The stand-in has a token for each letter, trigger, and start or end of a message."""
    whole = "".join(f"\0{each['role']}\n{each['content']}\0\n" for each in messages)
    return len(f"{whole}\0assistant\n<think>\n\n</think>\n\n")


class TextVisitor(Visitor):
    by_text_engine = 0

    def written(self):
        """It is a caller of its own, so at first no slot holds anything for it."""
        history = []
        for _ in range(self.random.randint(2, 3)):
            asked, limit = self._long_question()
            with self._own_session() as wire:
                events = wire.turn(asked["content"], history=history, limit=limit)
            said = self.check_written(events, [*history, asked], limit)
            cached = events[-1]["usage"]["cached_tokens"]
            assert history or not cached, "a new caller found a context"
            self.reused += bool(cached and events[-1]["engine"] == "text")
            history += [asked, {"role": "assistant", "content": said}]

    def streamed(self):
        asked, limit = self._long_question()
        body = {"messages": [asked], "max_tokens": limit, "temperature": 0, "stream": True}
        body["stream_options"] = {"include_usage": True}
        reply = self.served.post("/v1/chat/completions", body)
        lines = re.findall(r"(?m)^data: (.*)", reply.text) if reply.ok else [reply.text]
        chunks = [json.loads(line) for line in lines if line != "[DONE]"]
        if error := chunks[-1].get("error"):
            raise NamedError(error["code"])
        assert lines[-1] == "[DONE]", "the stream was cut"
        said = "".join(c["delta"].get("content") or "" for each in chunks for c in each["choices"])
        if self.real or "[simulated]" in said:  # this route does not name the engine
            self._check_start(said)
        else:
            self._check_exactly(said, chunks[-1]["usage"], [asked], limit)

    def signed(self):
        schema = {"type": "object", "properties": {"mark": {"const": self.mark}}}
        generation = {"json_schema": schema | {"required": ["mark"], "additionalProperties": False}}
        with self._own_session() as wire:
            done = wire.turn(f"sign {self.mark}", generation=generation)[-1]
        if self.real and done.get("reason") == "invalid_json_reply":
            return  # the omni engine had to answer, and on the stand-in it cannot sign
        raise_if_closed(done)
        assert json.loads(done["text"].removeprefix("[simulated]")) == {"mark": self.mark}, done
        self.by_text_engine += done["engine"] == "text"

    def change_sides(self):
        asked, limit = self._long_question()
        with self._own_session() as wire:
            self.check_written(wire.turn(asked["content"], limit=limit), [asked], limit)
            done = wire.turn([text_part(self.question), audio_part(1)], limit=200)[-1]
        raise_if_closed(done)
        assert done["engine"] == "omni"
        if self.real:  # the stand-in obeys the first question again, if the history has come along
            assert done["text"].strip() == "".join(WORDS[:200]).strip(), done["text"]
        else:
            assert self._own(done["text"]) and "1 earlier turn" in done["text"], done["text"]

    def leave_a_slot(self):
        """What the engine writes after this must reach nobody."""
        wire = self._own_session()
        wire.ask(self.mark + LONG_REPLY, limit=-1)
        for _ in range(self.random.randrange(2)):
            wire.receive()
        wire.drop()

    def check_written(self, events, messages, limit):
        done = events[-1]
        raise_if_closed(done)
        assert done["text"] == text_of(events), events
        if done["engine"] == "text":
            self._check_exactly(done["text"], done["usage"], messages, limit)
        else:
            self._check_start(done["text"])
        return done["text"]

    def _check_exactly(self, said, usage, messages, limit):
        assert said.strip() == "".join(WORDS[:limit]).strip(), (limit, said)
        assert usage["prompt_tokens"] == prompt_tokens(messages), (usage, prompt_tokens(messages))
        self.by_text_engine += 1

    def _check_start(self, said):
        if self.real:
            assert said and ("".join(WORDS).strip().startswith(said.strip()) or said == SENTENCE)
        else:
            self._own(said)

    def _long_question(self):
        # The simulator takes up to 60 tokens to come to the mark.
        content = self.question + LONG_REPLY
        return {"role": "user", "content": content}, self.random.randrange(70, 120)

    def _own_session(self):
        address = f"127.1.{self.number // 250 % 250}.{self.number % 250 + 1}"
        wire = Wire(self.served.url, socket=self.served.socket_from(address))
        raise_if_closed(wire.init())
        return wire


TEXT_WEIGHTS = {
    TextVisitor.written: 50,
    TextVisitor.streamed: 20,
    TextVisitor.signed: 15,
    TextVisitor.change_sides: 10,
    TextVisitor.leave_a_slot: 15,
}

"""A reply of the text engine, as requests to its `/completion` and what they bring. No I/O.

A thought, prose and each call are requests of their own that go on from the one before.
So each has just the grammar that suits it, and the cache makes that cheap.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace

from omni_ascend.protocol import prompt
from omni_ascend.protocol.degeneration import find_degeneration
from omni_ascend.protocol.events import Done, Emit, Logprob, TextDelta, ThoughtDelta
from omni_ascend.protocol.plan import Plan
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.text_plan import TextPlan
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.tools.offers import CALL_END, CALL_START
from omni_ascend.protocol.wire import Json, read_logprobs

_THOUGHT_START, _THOUGHT_END = "<think>\n", "</think>"
# Enough for white space and a call's tag, even if that is spelt in bytes.
_PEEK_TOKENS = 16
# Its seeds have 32 bits, and the last of them means "any".
_SEEDS = 2**32 - 1
_LAST_FIELDS = ["stop", "stop_type", "tokens_evaluated", "tokens_predicted", "timings"]


@dataclass
class _Stretch:
    """What one request has brought so far."""

    # Returns whether to read on.
    on_text: Callable[[str], bool]
    text: str = ""
    tokens: int = 0
    # "word" at the stop string, "limit" or "eos". Empty if we stopped reading.
    ending: str = ""


_Writing = Generator[Json, None, _Stretch]


class TextReply:
    """Send each of `requests` with the plan's prompt, and give its chunks to `take`."""

    def __init__(self, plan: TextPlan, vocabulary: Vocabulary, emit: Emit) -> None:
        self._plan, self._vocabulary, self._emit = plan, vocabulary, emit
        # It follows the plan's prompt in the next request.
        self.written = "" if plan.turn.sampling.think else prompt.NO_THOUGHT
        self.tracker = self._new_tracker(plan.reply_limit)
        self._stretch = _Stretch(lambda _: True)
        self._thought, self._thought_tokens = "", 0
        self._logprobs: list[Logprob] = []
        self._prompt_tokens: int | None = None
        self._cached_tokens = 0
        self._metrics = {"prefill_ms": 0.0, "generate_ms": 0.0}

    def requests(self) -> Iterator[Json]:
        plan = self._plan
        if plan.turn.sampling.think:
            yield from self._think()
        calls = plan.must_call or (yield from self._answer())
        while calls and not self.tracker.cut:
            yield from self._call()
            calls = plan.parallel and (yield from self._goes_on_with_a_call())
            if calls:
                self._put("\n")
        if rest := self.tracker.flush():
            self._emit(TextDelta(rest))

    def take(self, chunk: Json) -> bool:
        """Returns whether to read on."""
        stretch = self._stretch
        if self._prompt_tokens is None:
            self._prompt_tokens = chunk["tokens_evaluated"]
            self._cached_tokens = chunk.get("prompt_progress", {}).get("cache", 0)
        stretch.tokens = chunk["tokens_predicted"]
        if chunk["stop"]:
            stretch.ending = chunk["stop_type"]
            self._metrics["prefill_ms"] += chunk["timings"]["prompt_ms"]
            self._metrics["generate_ms"] += chunk["timings"]["predicted_ms"]
            return True
        self._logprobs += read_logprobs(chunk.get("completion_probabilities", ()))
        stretch.text += chunk["content"]
        return not chunk["content"] or stretch.on_text(chunk["content"])

    def done(self) -> Done:
        done, turn = self.tracker.done(), self._plan.turn
        tokens = done.completion_tokens + self._thought_tokens
        prompt_tokens = self._prompt_tokens or self._plan.prompt_tokens
        counts = {"n_tokens": tokens, "kv_cache_length": prompt_tokens + tokens}
        top = turn.sampling.logprobs
        return replace(
            done,
            metrics={"backend": "llama.cpp", **self._metrics, **counts},
            prompt_tokens=prompt_tokens,
            completion_tokens=tokens,
            cached_tokens=self._cached_tokens,
            engine="text",
            thought=self._thought.strip(),
            thought_tokens=self._thought_tokens,
            logprobs=tuple(
                replace(each, top=each.top[:top])
                for each in self._logprobs[: done.completion_tokens]
            ),
            ignored=() if turn.length_penalty in (None, 1) else ("length_penalty",),
        )

    def _think(self) -> Iterator[Json]:
        """A thought that loops or lacks its end is closed all the same, and the answer follows."""

        def take(text: str) -> bool:
            if text := text if self._thought else text.lstrip():
                self._thought += text
                self._emit(ThoughtDelta(text))
            return not find_degeneration(self._thought)

        self.written = _THOUGHT_START
        self._thought_tokens = (yield from self._write(take, until=_THOUGHT_END)).tokens
        self.written += self._vocabulary.escape(self._thought.strip()) + f"\n{_THOUGHT_END}\n\n"
        closing = self._vocabulary.count(prompt.NO_THOUGHT)
        self.tracker = self._new_tracker(self._plan.reply_limit - self._thought_tokens - closing)

    def _answer(self) -> Generator[Json, None, bool]:
        """Returns whether a call follows."""
        plan = self._plan
        fields: Json = {}
        if (top := plan.turn.sampling.logprobs) is not None:
            fields["n_probs"] = max(top, 1)
        if plan.json_schema is None:
            stretch = yield from self._reply(CALL_START if plan.call_schema else "", **fields)
            return stretch.ending == "word"
        if plan.call_schema and (yield from self._goes_on_with_a_call()):
            return True
        yield from self._reply(json_schema=plan.json_schema, **fields)
        return False

    def _call(self) -> Iterator[Json]:
        self._put(f"{CALL_START}\n")
        stretch = yield from self._reply(json_schema=self._plan.call_schema)
        self._put(CALL_END if stretch.text.endswith("\n") else f"\n{CALL_END}")

    def _goes_on_with_a_call(self) -> Generator[Json, None, bool]:
        stretch = yield from self._write(lambda _: True, CALL_START, most=_PEEK_TOKENS)
        return stretch.ending == "word" and not stretch.text.strip()

    def _reply(self, until: str = "", **fields: object) -> _Writing:
        stretch = yield from self._write(self._pass_on, until, fields=fields)
        self.written += self._vocabulary.escape(stretch.text)
        self.tracker.cut |= stretch.ending == "limit"
        return stretch

    def _put(self, markup: str) -> None:
        """What has only one right form, we write in the model's place."""
        if not self.tracker.cut:
            self.written += self._vocabulary.escape_around_tool_tags(markup)
            self._pass_on(markup)

    def _pass_on(self, text: str) -> bool:
        if text := self.tracker.take(text):
            self._emit(TextDelta(text))
        return not self.tracker.cut

    def _write(
        self,
        on_text: Callable[[str], bool],
        until: str = "",
        *,
        most: int | None = None,
        fields: Json | None = None,
    ) -> _Writing:
        self._stretch = stretch = _Stretch(on_text)
        room = self.tracker.plan.reply_limit - self.tracker.tokens
        if self.tracker.cut or room <= 0:
            stretch.ending = "limit"
            return stretch
        request: Json = {**self._plan.turn.sampling.numbers, **(fields or {})}
        if "seed" in request:
            request["seed"] %= _SEEDS
        if until:  # a control token is otherwise left out of the text
            request |= {"stop": [until], "preserved_tokens": [until]}
        yield request | {
            "n_predict": min(room, most or room),
            # Unless it streams, it writes on after we have left.
            "stream": True,
            "return_progress": True,
            "response_fields": _LAST_FIELDS,
        }
        return stretch

    def _new_tracker(self, limit: int) -> ReplyTracker:
        plan = Plan(prompt.Header(""), None, (), (), 0, max(limit, 0), stops=self._plan.turn.stops)
        return ReplyTracker(plan, self._vocabulary)

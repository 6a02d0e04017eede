"""Follow a reply as it arrives: where it ends, why, and what its session then holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt
from omni_ascend.protocol.degeneration import find_degeneration
from omni_ascend.protocol.events import Done, Metrics
from omni_ascend.protocol.plan import TOKENS_PER_BATCH, Held, Plan, keeps_history
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Notice, Turn
from omni_ascend.reasons import Reason

_BLANK_LINES = re.compile(r"\A\s*\n")


class StopFilter:
    """Holds back the end of the text for as long as it may be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.stopped = False

    def take(self, delta: str) -> str:
        """The text that is now sure to come before any stop string."""
        text = self.held + delta
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self.held, self.stopped = "", True
            return text[: min(found)[1]]
        hold_from = next(
            (at for at in range(len(text)) if any(s.startswith(text[at:]) for s in self._stops)),
            len(text),
        )
        self.held = text[hold_from:]
        return text[:hold_from]


class ReplyTracker:
    def __init__(self, plan: Plan, vocabulary: Vocabulary) -> None:
        self.plan = plan
        self._vocabulary = vocabulary
        self._metrics: dict[str, Any] = {}
        self._warnings: dict[str, Notice] = {}
        self._stops = StopFilter(plan.stops)
        # As the model wrote it. `text` leaves out the blank lines that it often opens with.
        self.generated = ""
        self.text = ""
        self.tokens = 0
        self.cut = plan.reply_limit == 0
        self.degenerate = False

    def take(self, delta: str) -> str:
        """The part of `delta` to pass on. Spoken text is never cut: it has been said."""
        ends = self._vocabulary.token_ends(delta)
        room = self.plan.reply_limit - self.tokens
        if len(ends) > room and not self.plan.header.speak:
            # A character that needs a token past the limit stays out whole.
            ends = [end for end in ends[:room] if end < ends[room]]
            delta = delta[: ends[-1] if ends else 0]
            self.cut = True
        self.generated += delta
        self.tokens += len(ends)
        if fault := find_degeneration(self.generated):
            self.end_as_degenerate(phrase("it degenerated into {fault}", fault=fault))
        if not self.text and not self._stops.held:
            delta = _BLANK_LINES.sub("", self.generated) if self.generated.strip() else ""
        delta = self._stops.take(delta)
        self.text += delta
        if self._stops.stopped:
            self.cut, self.tokens = True, len(self._vocabulary.token_ends(self.text))
        return delta

    def flush(self) -> str:
        """At the end: what was held back as the possible start of a stop string."""
        rest, self._stops.held = self._stops.held, ""
        self.text += rest
        return rest

    @property
    def ended_by_us(self) -> bool:
        """Whether the engine, left alone, might write on for long."""
        return self.degenerate or self._stops.stopped

    def observe(self, metrics: Metrics) -> None:
        self._metrics |= metrics

    def end_as_degenerate(self, why: str) -> None:
        self.cut = self.degenerate = True
        self._warn(Reason.DEGENERATE_OUTPUT, phrase("The reply was ended because {why}.", why=why))

    def note_unspoken(self, why: str) -> None:
        self._warn(Reason.SPEECH_INCOMPLETE, phrase("The speech is incomplete: {why}.", why=why))

    @property
    def positions(self) -> int:
        """The engine's latest count of its context."""
        return int(self._metrics.get("kv_cache_length", 0))

    @property
    def accounted_for(self) -> bool:
        """Whether the engine's positions are the prompt, the reply and its closing, and no more.

        The engine leaves some markers out of its text, and forgets old turns in silence.
        """
        closing = prompt.reply_end(self.plan.header.speak) + prompt.END + prompt.USER
        written = self.positions - self.plan.prompt_tokens - self._vocabulary.count(closing)
        return written in (self.tokens, len(self._vocabulary.token_ends(self.generated)))

    @property
    def near_limit(self) -> bool:
        """Whether the limit may have ended a spoken reply, which the engine does not tell."""
        return self.tokens + TOKENS_PER_BATCH > self.plan.reply_limit

    @property
    def speakable(self) -> bool:
        return any(map(str.isalnum, self.text))

    @property
    def empty(self) -> bool:
        """The model had room to answer, and ended its turn without a word."""
        return not self.text and not self.cut

    def done(self) -> Done:
        if self.empty:
            self._warn(Reason.EMPTY_REPLY, "The model gave an empty reply. Ask again, or rephrase.")
        return Done(
            self.text,
            self._metrics,
            "length" if self.cut and not self._stops.stopped else "stop",
            self.plan.prompt_tokens,
            self.tokens,
            tuple(self._warnings.values()),
            self.plan.cached_tokens,
        )

    def _warn(self, reason: str, message: str) -> None:
        self._warnings.setdefault(reason, Notice(reason, message))


def held_after(turn: Turn, reply: ReplyTracker, context: int) -> Held | None:
    """None unless the session holds the reply just as its caller got it."""
    if (
        reply.cut
        or reply.text != reply.generated
        or not reply.accounted_for
        or not keeps_history(reply.plan, reply.tokens, context)
    ):
        return None
    return Held(reply.plan.header, turn.messages, reply.generated, reply.positions)


@dataclass
class CacheTotals:
    turns: int = 0
    continued_turns: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0

    def add(self, done: Done) -> None:
        self.turns += 1
        if done.cached_tokens:
            self.continued_turns += 1
        self.prompt_tokens += done.prompt_tokens
        self.cached_tokens += done.cached_tokens

    def describe(self) -> dict[str, float | None]:
        """The hit rate is the share of all prompt tokens that were not read again."""
        rate = round(self.cached_tokens / self.prompt_tokens, 3) if self.prompt_tokens else None
        return {**vars(self), "hit_rate": rate}

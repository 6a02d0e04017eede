"""Follow a reply as it arrives: hold it to its limit, and tell how it ended."""

from omni_ascend.protocol.events import Done, Metrics
from omni_ascend.protocol.plan import TOKENS_PER_BATCH, Plan
from omni_ascend.protocol.tokens import Vocabulary


class ReplyTracker:
    def __init__(self, plan: Plan, vocabulary: Vocabulary) -> None:
        self._plan = plan
        self._vocabulary = vocabulary
        self._metrics: dict[str, object] = {}
        self.text = ""
        self.tokens = 0
        self.cut = plan.reply_limit == 0

    def take(self, delta: str) -> str:
        """The part of `delta` within the limit. Spoken text is never cut: it has been said."""
        ends = self._vocabulary.token_ends(delta)
        room = self._plan.reply_limit - self.tokens
        if len(ends) > room and not self._plan.header.speak:
            # A character that needs a token past the limit stays out whole.
            ends = [end for end in ends[:room] if end < ends[room]]
            delta = delta[: ends[-1] if ends else 0]
            self.cut = True
        self.text += delta
        self.tokens += len(ends)
        return delta

    def observe(self, metrics: Metrics) -> None:
        self._metrics |= metrics

    @property
    def near_limit(self) -> bool:
        """Whether the limit may have ended a spoken reply, which the engine does not tell."""
        return self.tokens + TOKENS_PER_BATCH > self._plan.reply_limit

    def done(self) -> Done:
        counts = self._plan.prompt_tokens, self.tokens
        return Done(self.text, self._metrics, "length" if self.cut else "stop", *counts)

"""What a session holds after a reply, and how much work holding it has saved."""

from dataclasses import dataclass

from omni_ascend.protocol import prompt
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.plan import Capabilities, Held, Plan, keeps_history
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Turn


def is_accounted_for(plan: Plan, reply: ReplyTracker, vocabulary: Vocabulary) -> bool:
    """Whether the engine's positions are the prompt, the reply and its closing, and no more.

    The engine leaves some markers out of the text that it sends, and forgets old turns in silence.
    """
    closing = prompt.reply_end(plan.header.speak) + prompt.END + prompt.USER
    written = reply.positions - plan.prompt_tokens - vocabulary.count(closing)
    return written in (reply.tokens, len(vocabulary.token_ends(reply.generated)))


def held_after(
    turn: Turn, plan: Plan, reply: ReplyTracker, capabilities: Capabilities
) -> Held | None:
    """None unless the session holds the reply just as its caller got it."""
    if (
        reply.cut
        or reply.text != reply.generated
        or not is_accounted_for(plan, reply, capabilities.vocabulary)
        or not keeps_history(plan, reply.tokens, capabilities.context)
    ):
        return None
    return Held(plan.header, turn.messages, reply.generated, turn.max_slices, reply.positions)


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

"""What a session holds after a reply, and how much work holding it has saved."""

from dataclasses import dataclass

from omni_ascend.protocol.events import Done
from omni_ascend.protocol.plan import Held, keeps_history
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.turn import Turn


def held_after(turn: Turn, reply: ReplyTracker, context: int) -> Held | None:
    """None unless the session holds the reply just as its caller got it."""
    if (
        reply.cut
        or reply.text != reply.generated
        or not reply.accounted_for
        or not keeps_history(reply.plan, reply.tokens, context)
    ):
        return None
    return Held(reply.plan.header, turn.messages, reply.generated, turn.max_slices, reply.positions)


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

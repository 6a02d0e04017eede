"""End a reply at a stop string, wherever its deltas happen to be cut."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.streaming import answer_once
from omni_ascend.protocol.events import Done, Event, TextDelta
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.turn import Turn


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


async def answer_until(
    gateway: Gateway, turn: Turn, stops: Sequence[str]
) -> AsyncGenerator[Event, None]:
    """As `answer_once`, but the engine is let go at the first stop string."""
    stop_filter, passed = StopFilter(stops), ""
    async with aclosing(answer_once(gateway, turn)) as events:
        async for event in events:
            if isinstance(event, TextDelta):
                text = stop_filter.take(event.text)
                passed += text
                if text:
                    yield TextDelta(text)
                if stop_filter.stopped:
                    break
                continue
            if isinstance(event, Done) and stop_filter.held:
                yield TextDelta(stop_filter.held)
            yield event
    if stop_filter.stopped:
        yield _stopped(gateway, turn, passed)


def _stopped(gateway: Gateway, turn: Turn, text: str) -> Done:
    pool = gateway.pool
    plan = plan_turn(turn, pool.capabilities, pool.recipe)
    tokens = len(pool.capabilities.vocabulary.token_ends(text))
    return Done(text, prompt_tokens=plan.prompt_tokens, completion_tokens=tokens)

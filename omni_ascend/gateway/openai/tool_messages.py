"""Earlier calls and their results in a chat's `messages`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.protocol.tools.offers import ToolCall, calling_message, results_message
from omni_ascend.protocol.turn import Message

_MOST_CALLS = 1024


@dataclass(frozen=True)
class ToolUse:
    """What one message has to do with tools."""

    calls: tuple[ToolCall, ...] = ()
    # The id of the call whose result it is.
    answers: str | None = None


def take_tool_use(messages: Sequence[Fields]) -> list[ToolUse]:
    """Leave ordinary messages behind. One entry for each that is not the system's."""
    uses = []
    for message in messages:
        role = message.values.get("role")
        if role == "tool":
            message.values.update(role="user", name=None)
            uses.append(ToolUse(answers=message.text("tool_call_id")))
        elif role == "assistant" and "tool_calls" in message:
            uses.append(
                ToolUse(tuple(map(_call, message.children("tool_calls", most=_MOST_CALLS))))
            )
            del message.values["tool_calls"]
        elif role not in ("system", "developer"):
            uses.append(ToolUse())
    return uses


def with_tool_use(messages: Sequence[Message], uses: Sequence[ToolUse]) -> tuple[Message, ...]:
    merged: list[Message] = []
    place: dict[str | None, int] = {}
    pairs = zip(messages, uses, strict=True)
    for are_results, run in groupby(pairs, lambda pair: pair[1].answers is not None):
        if are_results:
            ordered = sorted(run, key=lambda pair: place.get(pair[1].answers, len(place)))
            merged.append(results_message(message.parts for message, _ in ordered))
            continue
        for message, use in run:
            merged.append(calling_message(message.parts, use.calls) if use.calls else message)
            place = {call.id: at for at, call in enumerate(use.calls)}
    return tuple(merged)


def _call(entry: Fields) -> ToolCall:
    function = entry.child("function")
    # Clients send a call back as their library gave it to them.
    entry.accept("type", "index")
    function.accept("parsed_arguments")
    if not (name := function.text("name")):
        raise function.refuse("name", "is missing.")
    return ToolCall(entry.text("id"), name, function.text("arguments"))

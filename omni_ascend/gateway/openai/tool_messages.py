"""Earlier calls and their results: in a chat's `messages`, and as the model reads them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.protocol.tools.offers import ToolCall, calling_message, results_message
from omni_ascend.protocol.turn import Message, Part, Role, Text

_MOST_CALLS = 1024
# Of a call's name and arguments, so many characters are repeated to tell it from others.
_QUOTED = 200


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
    made: dict[str | None, ToolCall] = {}
    latest: Sequence[ToolCall] = ()
    pairs = zip(messages, uses, strict=True)
    for are_results, run in groupby(pairs, lambda pair: pair[1].answers is not None):
        if are_results:
            results = [(use.answers, message.parts) for message, use in run]
            merged.append(results_message(_tied(results, latest, made)))
            continue
        for message, use in run:
            merged.append(calling_message(message.parts, use.calls) if use.calls else message)
            latest = use.calls
            made |= {call.id: call for call in latest}
    return tuple(merged)


def from_items(items: Iterable[tuple[Message, ToolUse]]) -> tuple[Message, ...]:
    """For the APIs in which each call is an item. Neighbours of one role make one message."""
    messages, uses = [], []
    for (role, are_results), run in groupby(items, _speaker):
        group = list(run)
        if are_results:
            messages += [message for message, _ in group]
            uses += [use for _, use in group]
        else:
            messages.append(Message(role, tuple(part for one, _ in group for part in one.parts)))
            uses.append(ToolUse(tuple(call for _, use in group for call in use.calls)))
    return with_tool_use(messages, uses)


def _speaker(item: tuple[Message, ToolUse]) -> tuple[Role, bool]:
    return item[0].role, item[1].answers is not None


def _tied(
    results: Sequence[tuple[str | None, Sequence[Part]]],
    latest: Sequence[ToolCall],
    made: Mapping[str | None, ToolCall],
) -> list[Sequence[Part] | None]:
    """The model pairs results with the `latest` calls by their order.

    Where that would mislead it, each result names its call, and a missing one keeps its place.
    """
    place: dict[str | None, int] = {call.id: at for at, call in enumerate(latest)}
    ordered = sorted(results, key=lambda result: place.get(result[0], len(latest)))
    ids = [call_id for call_id, _ in ordered]
    if ids == [call.id for call in latest] or made.keys().isdisjoint(ids):
        return [parts for _, parts in ordered]
    slots: list[tuple[int, Sequence[Part] | None]] = [
        (place.get(call_id, len(latest)), (*_heading(made.get(call_id)), *parts))
        for call_id, parts in ordered
    ]
    if answered := place.keys() & ids:
        slots += [(at, None) for call_id, at in place.items() if call_id not in answered]
    return [parts for _, parts in sorted(slots, key=lambda slot: slot[0])]


def _heading(call: ToolCall | None) -> list[Part]:
    if not call:
        return []
    return [Text(f"The result of {call.name[:_QUOTED]}({call.arguments[:_QUOTED]}):")]


def _call(entry: Fields) -> ToolCall:
    function = entry.child("function")
    # Clients send a call back as their library gave it to them.
    entry.accept("type", "index")
    function.accept("parsed_arguments")
    if not (name := function.text("name")):
        raise function.refuse("name", "is missing.")
    return ToolCall(entry.text("id"), name, function.text("arguments"))

"""Tools, calls and results as the model reads them, in the format of Qwen3's chat template.

Only `Markup` keeps its tool tags in a prompt, and only this module makes it from what a client
sent, after breaking every tag in that. So no user's text and no result can pose as a call.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from omni_ascend.phrases import phrase
from omni_ascend.protocol.tokens import break_tool_tags
from omni_ascend.protocol.tools.chat_template import tool_passage
from omni_ascend.protocol.turn import Markup, Message, Part, Text, Turn
from omni_ascend.protocol.wire import MOST_VALUES, Json, count_values, least_size, whole_number

CALL_START, CALL_END = "<tool_call>", "</tool_call>"
_RESULT_START, _RESULT_END = Markup("<tool_response>"), Markup("</tool_response>")
# One part, so that `tool_balance` does not count it.
_NO_RESULT = Markup(f"{_RESULT_START.text}\nNo result has come yet.\n{_RESULT_END.text}")
_CALL_FORM = f'{CALL_START}\n{{"name": <tool-name>, "arguments": <json-object>}}\n{CALL_END}'
_MUST_CALL, _ONE_CALL = "You must call a tool now.", "Make at most one call."
_MOST_SCHEMA_BYTES = 64 * 1024
# Each can be a schema of its own, and then takes a fraction of a millisecond to check.
_MOST_SCHEMA_VALUES = 4000
_DEEPEST_SCHEMA = 100
# A history can have thousands of calls, and no other thread runs while one is parsed.
_MOST_ARGUMENT_VALUES = 10_000


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    # A JSON Schema that `schema_problem` has passed.
    parameters: Json = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    # A JSON object, as text.
    arguments: str


@dataclass(frozen=True)
class ReplyRules:
    """What a reply may and must be. With no tools, its markup is only kept from the listener."""

    tools: tuple[Tool, ...] = ()
    must_call: bool = False
    parallel: bool = True
    # A reply that makes no call must be JSON that fits this. Empty means any object.
    json_schema: Json | None = None
    # False for a request that knows nothing of tools, to which the tags are ordinary text.
    hides_markup: bool = True

    @property
    def allows_prose(self) -> bool:
        return not self.must_call and self.json_schema is None


def schema_problem(schema: Json) -> str | None:
    """Why `schema` cannot be shown to the model, as the rest of a sentence that names it."""
    level: list[object] = [schema]
    values = 0
    for _ in range(_DEEPEST_SCHEMA):
        holders = [each for each in level if isinstance(each, dict | list)]
        if (values := values + sum(map(len, holders))) > _MOST_SCHEMA_VALUES:
            return phrase(
                "has more than {max_schema_values} values, which is the limit.",
                max_schema_values=_MOST_SCHEMA_VALUES,
            )
        level = [part for each in holders for part in _keys_and_values(each)]
        if not level:
            break
    else:
        return phrase("is nested more than {levels} levels deep.", levels=_DEEPEST_SCHEMA)
    try:
        # Megabytes of text are not even written out.
        may_fit = least_size(schema) <= _MOST_SCHEMA_BYTES
        if may_fit and len(_dump(schema).encode()) <= _MOST_SCHEMA_BYTES:
            return None
    except UnicodeEncodeError:
        return "holds half of a surrogate pair, which is not text."
    return phrase("takes more than {limit} bytes, which is the limit.", limit=_MOST_SCHEMA_BYTES)


def _keys_and_values(holder: Json | list[object]) -> list[object]:
    return [*holder, *holder.values()] if isinstance(holder, dict) else holder


def with_rules(turn: Turn, rules: ReplyRules, chat_template: str = "") -> Turn:
    """`turn` as it goes to the model. Calls and JSON are not for the ear."""
    sections = [tool_guide(rules, chat_template)] if rules.tools else []
    if rules.json_schema is not None and not rules.must_call:
        sections.append(_json_guide(rules.json_schema))
    return replace(turn, guide="\n\n".join(sections), speak=turn.speak and rules.allows_prose)


def tool_guide(rules: ReplyRules, chat_template: str = "") -> str:
    """In the model's own words, if its template has some that ask for calls as we read them."""
    lines = list(map(tool_line, rules.tools))
    passage = tool_passage(chat_template, [json.loads(line) for line in lines])
    if CALL_START in passage:
        demands = [_MUST_CALL] * rules.must_call + [_ONE_CALL] * (not rules.parallel)
        return f"{passage}\n\n{' '.join(demands)}".rstrip()
    listed = "".join(lines)
    when = _MUST_CALL if rules.must_call else "Call a tool only if it helps."
    count = "You can make several calls." if rules.parallel else _ONE_CALL
    return (
        f"# Tools\n\nThese tools are at hand:\n<tools>\n{listed}</tools>\n\n"
        f"{when} {count} Write each call in exactly this form:\n{_CALL_FORM}"
    )


def tool_line(tool: Tool) -> str:
    return _dump({"type": "function", "function": vars(tool)}) + "\n"


def _json_guide(schema: Json) -> str:
    shape = f"JSON that fits this JSON Schema:\n{_dump(schema)}" if schema else "one JSON object."
    return f"# Answer format\n\nWrite no explanation and no code fence. Answer with only {shape}"


def calling_message(parts: Sequence[Part], calls: Iterable[ToolCall]) -> Message:
    """An earlier reply with calls, spelt as the model writes one, so that its session can go on."""
    said = break_tool_tags("\n".join(part.text for part in parts if isinstance(part, Text)))
    if said and not said.endswith("\n"):
        said += "\n"
    media = (part for part in parts if not isinstance(part, Text))
    return Message("assistant", (*media, Markup(said + "\n".join(map(_written, calls)))))


def results_message(results: Iterable[Sequence[Part] | None]) -> Message:
    """The model sees no ids, so `results` must be in the order of their calls.

    None keeps the place of one that has not come.
    """
    parts: list[Part] = []
    for result in results:
        parts += [_NO_RESULT] if result is None else [_RESULT_START, *result, _RESULT_END]
    return Message("user", tuple(parts))


def tool_balance(message: Message) -> int:
    """The calls that it makes, less the results that it brings."""
    calls = sum(part.text.count(CALL_START) for part in message.parts if isinstance(part, Markup))
    return calls - message.parts.count(_RESULT_START)


def _written(call: ToolCall) -> str:
    arguments: object
    try:  # clients write the arguments anew, each with its own spacing and escapes
        arguments = read_json(call.arguments or "{}", _MOST_ARGUMENT_VALUES)
    except ValueError:
        arguments = call.arguments
    return f"{CALL_START}\n{_dump({'name': call.name, 'arguments': arguments})}\n{CALL_END}"


def _dump(value: object) -> str:
    return break_tool_tags(json.dumps(value, ensure_ascii=False))


def read_json(text: str, most_values: int = MOST_VALUES) -> object:
    """Raises ValueError also for what only Python takes for JSON: NaN, half a surrogate pair."""
    if count_values(text) > most_values:
        raise ValueError(f"it has more than {most_values} values")
    try:
        value = json.loads(text, parse_int=whole_number)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value

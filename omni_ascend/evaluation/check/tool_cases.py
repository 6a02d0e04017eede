"""How often the model uses tools and writes JSON rightly. A miss is no damage to the server."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.target import Target
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import IGNORED_HEADER, Json
from omni_ascend.reasons import Reason
from omni_ascend.speech.error_rates import contains

_MOST_TOKENS = 192
_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}


@dataclass(frozen=True)
class _Case:
    kind: str
    name: str
    question: str
    # The calls, or the JSON, or else words that the answer holds.
    expected: list[Json] | Json | str
    request: Json
    following: list[Json] = field(default_factory=list)


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _tool(name: str, description: str, **properties: Json) -> Json:
    function = {"name": name, "description": description, "parameters": _object(**properties)}
    return {"type": "function", "function": function}


def _schema(**properties: Json) -> Json:
    form = {"name": "answer", "schema": _object(**properties)}
    return {"response_format": {"type": "json_schema", "json_schema": form}}


def _weather(*cities: str) -> list[Json]:
    return [{"get_weather": {"city": city}} for city in cities]


_TOOLS = {
    "tools": [
        _tool("get_weather", "Today's weather in one city.", city=_TEXT),
        _tool("set_timer", "Start a countdown.", minutes=_WHOLE),
    ]
}
_FUNCTION = {"name": "get_weather", "arguments": '{"city": "Lima"}'}
_RESULT: list[Json] = [
    {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": _FUNCTION}]},
    {"role": "tool", "tool_call_id": "1", "content": '{"celsius": 23}'},
]
_CASES = (
    _Case("tools", "call", "What is the weather in Oslo today?", _weather("Oslo"), _TOOLS),
    _Case(
        "tools",
        "chinese-call",
        "请帮我定一个十五分钟的倒计时。",
        [{"set_timer": {"minutes": 15}}],
        _TOOLS,
    ),
    _Case(
        "tools",
        "two-calls",
        "Get the weather in Cairo and in Tokyo.",
        _weather("Cairo", "Tokyo"),
        _TOOLS,
    ),
    _Case(
        "tools",
        "required-call",
        "I am off to Madrid. Do I need a coat?",
        _weather("Madrid"),
        _TOOLS | {"tool_choice": "required"},
    ),
    _Case(
        "tools", "no-call", "Which planet is the largest? Answer with one word.", "Jupiter", _TOOLS
    ),
    _Case(
        "tools",
        "result",
        "How warm is it in Lima? Give the number in digits.",
        "23",
        _TOOLS,
        _RESULT,
    ),
    _Case(
        "JSON",
        "object",
        'Give the number of days in a week as JSON, under the key "days".',
        {"days": 7},
        {"response_format": {"type": "json_object"}},
    ),
    _Case(
        "JSON",
        "extract",
        "Extract the order: we need 12 of the item bolt.",
        {"item": "bolt", "count": 12},
        _schema(item=_TEXT, count=_WHOLE),
    ),
    _Case(
        "JSON",
        "chinese-choice",
        "判断这条评论的情感：这家店太差了，再也不来了。",
        {"sentiment": "negative"},
        _schema(sentiment={"enum": ["positive", "negative"]}),
    ),
    _Case(
        "JSON",
        "list",
        "List the three smallest prime numbers in order.",
        {"primes": [2, 3, 5]},
        _schema(primes={"type": "array", "items": _WHOLE}),
    ),
)


def measure(target: Target, progress: Callable[[str], None]) -> list[Json]:
    """Empty for a bare engine, since tools and JSON are the gateway's work."""
    if target.bare:
        return []
    results = []
    for case in _CASES:
        progress(f"{case.kind}: {case.name}")
        status, detail = _judge(target, case)
        results.append({"kind": case.kind, "name": case.name, "status": status, "detail": detail})
    return results


def _judge(target: Target, case: _Case) -> tuple[str, str]:
    messages = [{"role": "user", "content": case.question}, *case.following]
    body = {"messages": messages, "max_tokens": _MOST_TOKENS, **case.request}
    body |= {"engine": target.kind} if target.kind else {}
    try:
        response = target.server.request("/v1/chat/completions", body)
        if not response.ok:
            raise target.server.refusal(response.status_code, response.content)
    except OmniError as error:
        return "skipped" if error.reason == Reason.UNSUPPORTED_PARAMETER else "missed", error.cause
    if "tools" in response.headers.get(IGNORED_HEADER, ""):
        return "skipped", "The server leaves tools out (--no-tools)."
    answer = _answer(case, response.json()["choices"][0]["message"])
    if isinstance(case.expected, str) and isinstance(answer, str):
        right = contains(answer, case.expected)
    else:
        right = answer == case.expected
    return (
        ("right", "")
        if right
        else (
            "missed",
            phrase(
                "Expected {expected!r}, got {answer!r:.100}.", expected=case.expected, answer=answer
            ),
        )
    )


def _answer(case: _Case, message: Json) -> object:
    if calls := [call["function"] for call in message.get("tool_calls", ())]:
        return [{call["name"]: json.loads(call["arguments"])} for call in calls]
    return json.loads(message["content"]) if case.kind == "JSON" else message["content"]

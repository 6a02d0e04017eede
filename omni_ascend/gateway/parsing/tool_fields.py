"""`tools`, `tool_choice` and `parallel_tool_calls`, as OpenAI's chat and voice APIs spell them."""

import asyncio
import re
from dataclasses import replace

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Gateway
from omni_ascend.protocol.plan import too_long
from omni_ascend.protocol.tools.offers import ReplyRules, Tool, tool_guide, tool_line
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError

_MOST_TOOLS = 128
_NAME = re.compile(r"[\w.:/-]{1,128}")
_MODES = ("auto", "none", "required")


async def read_tools(gateway: Gateway, request: Fields) -> tuple[ReplyRules, list[str]]:
    """The rules, and the names of the fields that were left out of them.

    Apps offer tools with every message, so unless a call is demanded, what cannot be used is left
    out rather than refused.
    """
    mode, allowed = _choice(request)
    parallel = request.flag("parallel_tool_calls", True)
    rules = ReplyRules(must_call=mode == "required", parallel=parallel)
    count = len(request.items("tools"))
    if mode == "none" or not (count or rules.must_call):
        return rules, []
    if gateway.settings.no_tools or count > _MOST_TOOLS:
        if not rules.must_call:
            return rules, ["tools"]
        why = "--no-tools is set" if gateway.settings.no_tools else f"the limit is {_MOST_TOOLS}"
        raise request.refuse(
            "tools", f"cannot be honoured: {why}.", reason=Reason.UNSUPPORTED_PARAMETER
        )
    return await asyncio.to_thread(_offer, gateway, request, rules, allowed)


def read_schema(fields: Fields, key: str) -> Json:
    """Slow: call it in a thread."""
    from omni_ascend.protocol.tools.schemas import schema_problem

    schema = fields.child(key).values
    if problem := schema_problem(schema):
        raise fields.refuse(key, problem, reason=Reason.INVALID_SCHEMA)
    return schema


def _offer(
    gateway: Gateway, request: Fields, rules: ReplyRules, allowed: list[str] | None
) -> tuple[ReplyRules, list[str]]:
    capabilities = gateway.pool.capabilities
    tools: dict[str, Tool] = {}
    ignored: list[str] = []
    room = capabilities.context if rules.must_call else capabilities.context // 2
    tokens = capabilities.vocabulary.estimate(tool_guide(rules))
    for entry in request.children("tools"):
        try:
            if allowed is not None and _function(entry).text("name") not in allowed:
                continue
            tool = _tool(entry)
            # Counted first, so that the context also bounds the work of checking schemas.
            tokens += capabilities.vocabulary.estimate(tool_line(tool))
            if tokens > room:
                break
            read_schema(_function(entry), "parameters")
            if tools.setdefault(tool.name, tool) != tool:
                raise _function(entry).refuse("name", "is also that of an earlier tool.")
        except FieldError:
            if rules.must_call:
                raise
            ignored.append(entry.path)
    if tokens > room:
        if rules.must_call:
            raise too_long(f"more than {room}", capabilities.context)
        return rules, ["tools"]
    if rules.must_call and not (tools and tools.keys() >= set(allowed or ())):
        raise request.refuse("tool_choice", "demands a tool that is not in `tools`.")
    return replace(rules, tools=tuple(tools.values())), ignored


def _tool(entry: Fields) -> Tool:
    if entry.text("type", "function") != "function":
        raise entry.refuse("type", "must be function.", reason=Reason.UNSUPPORTED_VALUE)
    function = _function(entry)
    if not _NAME.fullmatch(name := function.text("name")):
        raise function.refuse("name", "must be 1 to 128 letters, digits or any of _-.:/")
    return Tool(name, function.text("description"), function.child("parameters").values)


def _function(entry: Fields) -> Fields:
    """The chat API nests what the voice APIs have flat."""
    return entry.child("function") if "function" in entry else entry


def _choice(request: Fields) -> tuple[str, list[str] | None]:
    """The mode, and the only tools that may be called, if some are named."""
    if not isinstance(request.values.get("tool_choice"), dict):
        return request.choice("tool_choice", _MODES, "auto"), None
    choice = request.child("tool_choice")
    if choice.text("type") != "allowed_tools":
        return "required", [_function(choice).text("name")]
    allowed = choice.child("allowed_tools")
    names = [_function(entry).text("name") for entry in allowed.children("tools")]
    return allowed.choice("mode", _MODES, "auto"), names

"""`tools`, `tool_choice` and `parallel_tool_calls`, as OpenAI's chat and voice APIs spell them."""

import asyncio
import re
from dataclasses import replace

from omni_ascend.gateway.answering.schema_process import SCHEMA_WORKER
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Gateway
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.plan import too_long
from omni_ascend.protocol.tools.offers import ReplyRules, Tool, tool_guide, tool_line
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError

_MOST_TOOLS = 128
_MOST_ALLOWED = 1024
_NAME = re.compile(r"[\w.:/-]{1,128}")
_MODES = ("auto", "none", "required")


async def read_tools(
    gateway: Gateway, request: Fields, caller: Caller
) -> tuple[ReplyRules, list[str]]:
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
    entries = request.children("tools")
    read = await asyncio.to_thread(_tools_that_fit, gateway, entries, rules, allowed)
    if read is None:
        return rules, ["tools"]
    usable = {entry: tool for entry, tool in read.items() if tool}
    schemas = [tool.parameters for tool in usable.values()]
    problems = await SCHEMA_WORKER.find_problems(caller, schemas)
    tools: dict[str, Tool] = {}
    for (entry, tool), problem in zip(usable.items(), problems, strict=True):
        if problem:
            error = _function(entry).refuse("parameters", problem, reason=Reason.INVALID_SCHEMA)
        elif tools.setdefault(tool.name, tool) != tool:
            error = _function(entry).refuse("name", "is also that of an earlier tool.")
        else:
            continue
        if rules.must_call:
            raise error
        read[entry] = None
    if rules.must_call and not (tools and tools.keys() >= set(allowed or ())):
        raise request.refuse("tool_choice", "demands a tool that is not in `tools`.")
    ignored = [entry.path for entry, tool in read.items() if not tool]
    return replace(rules, tools=tuple(tools.values())), ignored


async def usable_schema(caller: Caller, fields: Fields, key: str) -> Json:
    schema = fields.child(key).values
    [problem] = await SCHEMA_WORKER.find_problems(caller, [schema])
    if problem:
        raise fields.refuse(key, problem, reason=Reason.INVALID_SCHEMA)
    return schema


def _tools_that_fit(
    gateway: Gateway, entries: list[Fields], rules: ReplyRules, allowed: list[str] | None
) -> dict[Fields, Tool | None] | None:
    """None for an entry that is not a tool, and for the whole if it takes too much context."""
    capabilities = gateway.pool.capabilities
    tools: dict[Fields, Tool | None] = {}
    room = capabilities.context if rules.must_call else capabilities.context // 2
    tokens = capabilities.vocabulary.estimate(tool_guide(rules))
    for entry in entries:
        try:
            if allowed is not None and _function(entry).text("name") not in allowed:
                entry.accept_whole()
                continue
            tools[entry] = tool = _tool(entry)
        except FieldError:
            if rules.must_call:
                raise
            tools[entry] = None
            entry.accept_whole()
            continue
        tokens += capabilities.vocabulary.estimate(tool_line(tool))
        if tokens > room:
            if rules.must_call:
                raise too_long(f"more than {room}", capabilities.context)
            return None
    return tools


def _tool(entry: Fields) -> Tool:
    if entry.text("type", "function") != "function":
        raise entry.refuse("type", "must be function.", reason=Reason.UNSUPPORTED_VALUE)
    function = _function(entry)
    function.accept("strict")  # arguments are always checked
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
    entries = allowed.children("tools", most=_MOST_ALLOWED)
    for entry in entries:
        entry.accept("type")
    names = [_function(entry).text("name") for entry in entries]
    return allowed.choice("mode", _MODES, "auto"), names

"""`tools`, `tool_choice` and `parallel_tool_calls`, as OpenAI's chat and voice APIs spell them."""

import asyncio
import re
from dataclasses import replace

from omni_ascend.gateway.answering.schema_process import SCHEMA_WORKER
from omni_ascend.gateway.observing.request_record import note_left_out
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Gateway
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.plan import too_long
from omni_ascend.protocol.tools.offers import (
    ReplyRules,
    Tool,
    schema_problem,
    tool_guide,
    tool_line,
)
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
        why = "--no-tools is set" if gateway.settings.no_tools else f"the limit is {_MOST_TOOLS}"
        error = request.refuse(
            "tools", f"cannot be honoured: {why}.", reason=Reason.UNSUPPORTED_PARAMETER
        )
        _leave_out("tools", error, rules)
        return rules, ["tools"]
    entries = request.children("tools")
    read = await asyncio.to_thread(_tools_that_fit, gateway, entries, rules, allowed)
    if read is None:
        note_left_out("tools", "They take more than half of the context.")
        return rules, ["tools"]
    usable = {entry: tool for entry, tool in read.items() if tool}
    schemas = [tool.parameters for tool in usable.values()]
    reports = await SCHEMA_WORKER.read(caller, schemas)
    tools: dict[str, Tool] = {}
    skipped: list[str] = []
    for (entry, tool), report in zip(usable.items(), reports, strict=True):
        function = _function(entry)
        if report.problem:
            error = function.refuse("parameters", report.problem, reason=Reason.INVALID_SCHEMA)
        elif tools.setdefault(tool.name, tool) != tool:
            error = function.refuse("name", "is also that of an earlier tool.")
        else:
            skipped += (function.name(f"parameters.{path}") for path in report.skipped)
            continue
        _leave_out(entry.path, error, rules)
        read[entry] = None
    if rules.must_call and not (tools and tools.keys() >= set(allowed or ())):
        raise request.refuse("tool_choice", "demands a tool that is not in `tools`.")
    ignored = [entry.path for entry, tool in read.items() if not tool]
    return replace(rules, tools=tuple(tools.values())), ignored + skipped


async def usable_schema(caller: Caller, fields: Fields, key: str) -> Json:
    """Keywords that cannot be checked count as unread in `fields`."""
    schema = _schema(fields, key)
    [report] = await SCHEMA_WORKER.read(caller, [schema])
    if report.problem:
        raise fields.refuse(key, report.problem, reason=Reason.INVALID_SCHEMA)
    fields.ignore_within(key, report.skipped)
    return schema


def _schema(fields: Fields, key: str) -> Json:
    schema = fields.child(key).values
    if problem := schema_problem(schema):
        raise fields.refuse(key, problem, reason=Reason.INVALID_SCHEMA)
    return schema


def _leave_out(path: str, error: FieldError, rules: ReplyRules) -> None:
    if rules.must_call:
        raise error
    note_left_out(path, error.cause)


def _tools_that_fit(
    gateway: Gateway, entries: list[Fields], rules: ReplyRules, allowed: list[str] | None
) -> dict[Fields, Tool | None] | None:
    """None for an entry that is not a tool, and for the whole if it takes too much context."""
    capabilities = gateway.pool.capabilities
    tools: dict[Fields, Tool | None] = {}
    room = capabilities.context if rules.must_call else capabilities.context // 2
    estimate = capabilities.vocabulary.estimate
    tokens = estimate(tool_guide(rules))
    for entry in entries:
        try:
            if allowed is not None and _function(entry).text("name") not in allowed:
                entry.accept_whole()
                continue
            tools[entry] = tool = _tool(entry)
        except FieldError as error:
            _leave_out(entry.path, error, rules)
            tools[entry] = None
            entry.accept_whole()
            continue
        # Megabytes of description are not even written out.
        is_huge = len(tool.description) > room and estimate(tool.description) > room
        if is_huge or (tokens := tokens + estimate(tool_line(tool))) > room:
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
    return Tool(name, function.text("description"), _schema(function, "parameters"))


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
    # The Responses API has it flat.
    allowed = choice.child("allowed_tools") if "allowed_tools" in choice else choice
    entries = allowed.children("tools", most=_MOST_ALLOWED)
    for entry in entries:
        entry.accept("type")
    names = [_function(entry).text("name") for entry in entries]
    return allowed.choice("mode", _MODES, "auto"), names

"""The tools and the format that a reply is held to, in chat completions and Responses alike."""

from collections.abc import Iterable
from dataclasses import replace

from omni_ascend.gateway.openai.tool_messages import ToolUse
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.tool_fields import read_tools, usable_schema
from omni_ascend.gateway.state import Visit
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.wire import Json


async def read_rules(
    visit: Visit, body: Fields, form: Fields, uses: Iterable[ToolUse], *, is_flat: bool = False
) -> tuple[ReplyRules | None, list[str]]:
    """The rules, or None for plain chat, and the names of what was left out of them.

    `form` is the format that is asked for. If it `is_flat`, it has its schema beside its type.
    """
    rules, left_out = await read_tools(visit.gateway, body, visit.caller)
    schema = await _json_schema(visit, form, is_flat)
    knows_tools = bool(body.items("tools")) or any(use != ToolUse() for use in uses)
    rules = replace(rules, json_schema=schema, hides_markup=knows_tools)
    return (rules if knows_tools or schema is not None else None), left_out


async def _json_schema(visit: Visit, form: Fields, is_flat: bool) -> Json | None:
    kind = form.choice("type", ("text", "json_object", "json_schema"), "text")
    if kind == "text":
        return None
    # llama.cpp has a schema beside the type `json_object`.
    holder = form.child("json_schema") if kind == "json_schema" and not is_flat else form
    holder.accept("name", "strict")
    if "schema" in holder:
        return await usable_schema(visit.caller, holder, "schema")
    if kind == "json_schema":
        raise holder.refuse("schema", "is missing.")
    return {}

"""The tools and the choice among them, as Realtime and Responses repeat them to their client."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.protocol.tools.offers import Tool
from omni_ascend.protocol.wire import Json, least_size

# They are repeated in several events.
_MOST_BYTES = 2**20
_MOST_LISTED = 1024
_KEPT = {"name": str, "description": str, "parameters": dict, "strict": bool}


def describe_tools(request: Fields, used: Iterable[Tool], left_out: Collection[str]) -> Json:
    """After `read_tools`, which checked the choice and named what it `left_out`.

    A tool that the choice rules out is still on offer, so it is listed, although it was never read.
    If what was never read is huge or no valid JSON, only the `used` tools are listed.
    """
    entries = [] if "tools" in left_out else request.values.get("tools") or []
    entries = entries[:_MOST_LISTED]
    name = request.name("tools")
    tools = [_function(each) for at, each in enumerate(entries) if f"{name}[{at}]" not in left_out]
    choice = request.values.get("tool_choice") or "auto"
    plain = choice
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = choice.get("allowed_tools") or choice
        named = list(filter(None, map(_function, allowed.get("tools") or [])))
        plain = allowed.get("mode") or "auto"
        choice = {"type": "allowed_tools", "mode": plain, "tools": named}
    elif isinstance(choice, dict):
        choice = plain = {"type": "function", "name": (choice.get("function") or choice)["name"]}
    described = {"tools": list(filter(None, tools)), "tool_choice": choice}
    if least_size(described) <= _MOST_BYTES:
        with suppress(ValueError):
            written = json.dumps(described, ensure_ascii=False, allow_nan=False)
            if len(written.encode()) <= _MOST_BYTES:
                return described
    return {"tools": [_function(vars(tool)) for tool in used], "tool_choice": plain}


def _function(entry: Any) -> Json | None:
    """In the flat form. None for anything else."""
    if not isinstance(entry, dict) or (entry.get("type") or "function") != "function":
        return None
    given = entry["function"] if isinstance(entry.get("function"), dict) else entry
    kept = {key: given[key] for key, kind in _KEPT.items() if isinstance(given.get(key), kind)}
    return {"type": "function", **kept} if "name" in kept else None

"""The passage about tools that the model was trained on, taken from its own chat template."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from omni_ascend.protocol.wire import Json

if TYPE_CHECKING:
    from jinja2 import Template

_SYSTEM, _QUESTION = "\ue000system\ue000", "\ue000question\ue000"
_END_OF_TURN = "<|im_end|>"


def tool_passage(template: str, tools: Sequence[Json]) -> str:
    """What `template` adds after the system prompt. Empty if it adds nothing, or does not work."""
    if not template:
        return ""
    messages = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": _QUESTION}]
    try:
        prompt = _compiled(template).render(messages=messages, tools=tools)
    except Exception:  # a template is a program, and can fail in any way
        return ""
    # From the outside in, since a tool's own text may hold any of these.
    between = prompt.partition(_SYSTEM)[2].rpartition(_QUESTION)[0]
    return between.rpartition(_END_OF_TURN)[0].strip()


@lru_cache(maxsize=4)
def _compiled(template: str) -> "Template":
    """With the settings that Hugging Face's `transformers` gives to chat templates."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    return environment.from_string(template)


def _to_json(value: object, **options: Any) -> str:
    """Jinja's own filter sorts the keys, and escapes Chinese and HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})

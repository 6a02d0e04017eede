"""Sampling, probabilities and thinking, which only the text engine offers."""

from collections.abc import Mapping
from typing import Any, get_args

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.protocol.turn import MOST_LOGPROBS, SAMPLING_RANGES, EngineKind, Sampling

_WITHOUT_THOUGHT = ("none", "minimal")
# vLLM's name for it.
_OTHER_NAMES = {"repeat_penalty": "repetition_penalty"}


def read_sampling(fields: Fields, thinking: Mapping[str, bool] | None = None) -> Sampling:
    """`thinking` has the API's own fields that say whether to think, by their names.

    An unusable number stays unread, and so is named as ignored: no release has refused one.
    """
    found: dict[str, Any] = {}
    names = []
    for name, (least, most) in SAMPLING_RANGES.items():
        key = name if name in fields else _OTHER_NAMES.get(name, name)
        if (value := _number(fields, key, least, most)) is not None:
            found[name] = value
            names.append(fields.name(key))
    top = fields.integer("top_logprobs", 0, MOST_LOGPROBS)
    if fields.flag("logprobs") or top:
        found["logprobs"] = top or 0
        names += [fields.name(key) for key in ("logprobs", "top_logprobs") if fields.raw(key)]
    if fields.values.get("engine") in get_args(EngineKind):  # old clients put a model's name there
        found["engine"] = fields.raw("engine")
    asking = [name for name, wanted in (thinking or {}).items() if wanted]
    return Sampling(**found, think=bool(asking), asked_as=(*names, *asking))


def read_effort(fields: Fields, key: str) -> dict[str, bool]:
    """OpenAI's effort of reasoning, for `read_sampling`. The model either thinks or does not."""
    if not isinstance(fields.values.get(key), str):
        return {}
    return {fields.name(key): fields.raw(key) not in _WITHOUT_THOUGHT}


def read_switch(fields: Fields, key: str) -> dict[str, bool]:
    if not isinstance(fields.values.get(key), bool):
        return {}
    return {fields.name(key): fields.flag(key)}


def _number(fields: Fields, key: str, least: float, most: float) -> float | None:
    value = fields.values.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        return None
    if isinstance(most, int) and value % 1:
        return None
    fields.accept(key)
    return type(most)(value)

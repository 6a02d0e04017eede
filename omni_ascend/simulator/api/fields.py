"""JSON and base64, read as the engine's libraries read them."""

import base64
import json
import math
from typing import Any, NoReturn, TypeVar, cast

from omni_ascend.simulator.process.crashes import NativeError

Value = TypeVar("Value")
_URL_SAFE = str.maketrans("-_", "+/")


def parse_json(data: bytes) -> dict[str, Any]:
    """Raise ValueError for bad JSON. Any value but an object reads as an object without keys."""
    try:
        value = json.loads(data.decode(), parse_constant=_refuse, parse_float=_finite)
        if b"\\ud" in data or b"\\uD" in data:
            json.dumps(value, ensure_ascii=False).encode()  # fails on half a surrogate pair
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    return value if isinstance(value, dict) else {}


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _finite(text: str) -> float:
    return value if math.isfinite(value := float(text)) else _refuse(text)


def lenient(source: object, key: str, default: Value) -> Value:
    """The value under `key` if it has the type of `default`, else `default`."""
    value = _as_type(source.get(key), default) if isinstance(source, dict) else None
    return default if value is None else value


def strict(source: dict[str, Any], key: str, default: Value) -> Value:
    """Like `lenient`, but a value of another type throws."""
    value = _as_type(source.get(key, default), default)
    if value is None:
        raise NativeError("nlohmann::detail::type_error", f"{key} has the wrong type")
    return value


def _as_type(value: Any, example: Value) -> Value | None:
    kind: type = type(example)
    if type(value) is kind:
        return cast(Value, value)
    return kind(value) if {kind, type(value)} == {int, float} else None


def first_text(source: object, *keys: str) -> str:
    return next(filter(None, (lenient(source, key, "") for key in keys)), "")


def decode_base64(text: str) -> bytes:
    digits = text.partition("=")[0].translate(_URL_SAFE)
    if len(digits) % 4 == 1 and (digits[-1].isalnum() or digits[-1] in "+/"):
        digits = digits[:-1]
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise NativeError("base64_error", "invalid base64 character.") from None

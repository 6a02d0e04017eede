"""Hold a value to its schema, and mend a slip that has only one reading, such as "3" for 3."""

import copy
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jsonschema.exceptions import ValidationError, best_match

from omni_ascend.phrases import phrase
from omni_ascend.protocol.tools.offers import read_json
from omni_ascend.protocol.tools.schemas import validator_of
from omni_ascend.protocol.wire import Json

_LONGEST_MESSAGE = 300
# Unquoting an array can bring more slips to light.
_ROUNDS = 3
_LEFT_OUT = ""

# By its path, the JSON text that a value should have been, or `_LEFT_OUT`.
_Edits = dict[tuple[str | int, ...], str]


def conform(schema: Json, value: Any, may_mend: bool) -> tuple[str | None, str | None]:
    """Where `value` departs from `schema`, and its JSON if mending made it fit.

    A pattern or a reference can make this take for ever.
    """
    validator = validator_of(schema)
    if not (errors := list(validator.iter_errors(value))):
        return None, None
    mismatch, mended = _described(best_match(errors)), value
    for _ in range(_ROUNDS if may_mend else 0):
        if not (edits := _edits(errors)):
            break
        mended = _edited(mended, edits)
        if not (errors := list(validator.iter_errors(mended))):
            return None, json.dumps(mended, ensure_ascii=False)
    return mismatch, None


def _edits(errors: Iterable[ValidationError]) -> _Edits | None:
    """None unless each error has exactly one cure."""
    edits: _Edits = {}
    for error in errors:
        cures = _cures(error)
        if len(cures) != 1:
            return None
        edits |= cures[0]
    return edits


def _cures(error: ValidationError) -> list[_Edits]:
    path = tuple(error.absolute_path)
    if error.instance is None:  # if it was required, the next round says so
        return [{path: _LEFT_OUT}] if path and isinstance(path[-1], str) else []
    branches: dict[object, list[ValidationError]] = {}
    for inner in error.context or ():
        branches.setdefault(next(iter(inner.relative_schema_path), None), []).append(inner)
    cures = [{path: text} for text in _readings(error)]
    for edits in map(_edits, branches.values()):
        if edits and edits not in cures:
            cures.append(edits)
    return cures


def _readings(error: ValidationError) -> list[str]:
    given: Any = error.instance
    wanted: Any = error.validator_value
    if error.validator in ("enum", "const"):
        choices = wanted if error.validator == "enum" else [wanted]
        return [json.dumps(each) for each in choices if _spelling(each) == _spelling(given)]
    if error.validator != "type":
        return []
    types = wanted if isinstance(wanted, list) else [wanted]
    # Not a fraction, whose spelling is lost: 1.10 has become 1.1.
    if type(given) is int and "string" in types:
        return [json.dumps(str(given))]
    if isinstance(given, str):
        with suppress(ValueError):
            value: Any = read_json(given.lower() if given in ("True", "False") else given)
            if validator_of({"type": types}).is_valid(value):
                return [json.dumps(value)]
    return []


def _spelling(value: object) -> str:
    return value.casefold() if isinstance(value, str) else json.dumps(value)


def _edited(value: Any, edits: _Edits) -> Any:
    top = [copy.deepcopy(value)]
    for path in sorted(edits, key=len, reverse=True):
        holder: Any = top
        *steps, last = (0, *path)
        for step in steps:
            holder = holder[step]
        if edits[path] == _LEFT_OUT:
            del holder[last]
        else:
            holder[last] = json.loads(edits[path])
    return top[0]


def _described(error: ValidationError) -> str:
    message = error.message
    if len(message) > _LONGEST_MESSAGE:  # it starts with the value, and ends with the rule
        message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
    return phrase("at {json_path}, {message}", json_path=error.json_path[:100], message=message)

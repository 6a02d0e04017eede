"""Clients' JSON Schemas, less the keywords that cannot be checked. No reference is ever fetched.

Slow to import, so import it late.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import regress
from jsonschema import Draft3Validator, Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from omni_ascend.protocol.wire import Json

# The keywords that hold a schema, a list of schemas, or schemas by name.
_ONE = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
)
_LISTED = frozenset({"allOf", "anyOf", "oneOf", "prefixItems", "items"})
_NAMED = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_MOST_NAMED = 16
_LONGEST_PATH = 200

_Path = tuple[str | int, ...]


def skipped_keywords(schema: Json) -> list[str]:
    """The paths of the first few keywords that will not be checked."""
    skipped = _read(json.dumps(schema)).skipped
    return [".".join(map(str, path))[-_LONGEST_PATH:] for path in skipped[:_MOST_NAMED]]


def validator_of(schema: Json) -> Validator:
    return _read(json.dumps(schema)).validator


class _Pruned:
    """Takes out of `schema` whatever is malformed, or refers to something that is not there."""

    def __init__(self, schema: Json) -> None:
        draft = _draft_of(schema)
        self._meta = draft(draft.META_SCHEMA)
        self._drafted = specification_with(draft.META_SCHEMA["$schema"])
        self._paths: dict[int, _Path] = {}
        self._subschemas: list[Json] = []
        self.skipped: list[_Path] = []
        self._prune(schema, ())
        resolver = Registry().resolver_with_root(self._drafted.create_resource(schema))
        self._follow_references(schema, resolver)
        for each in self._subschemas:
            self._loosen_negations(each)
        self.validator: Validator = _with_our_keywords(draft)(schema, registry=Registry())

    def _skip(self, schema: Json, keyword: str) -> None:
        del schema[keyword]
        self.skipped.append((*self._paths[id(schema)], keyword))

    def _prune(self, schema: Json, path: _Path) -> None:
        self._paths[id(schema)] = path
        self._subschemas.append(schema)
        # The library would change to that draft's validator, which lacks our keywords.
        schema.pop("$schema", None)
        outline = {keyword: _outline(keyword, value) for keyword, value in schema.items()}
        malformed = {error.path[0] for error in self._meta.iter_errors(outline) if error.path}
        for keyword, value in list(schema.items()):
            if keyword in malformed or not _is_usable(keyword, value):
                self._skip(schema, keyword)
                if keyword == "patternProperties" and "additionalProperties" in schema:
                    self._skip(schema, "additionalProperties")
        for steps, holder, key in _places(schema):
            if isinstance(holder[key], dict):
                self._prune(holder[key], (*path, *steps))
            elif not isinstance(holder[key], bool):
                holder[key] = {}
                self.skipped.append((*path, *steps))

    def _follow_references(self, schema: Json, resolver: Any) -> None:
        for keyword in [each for each in ("$ref", "$dynamicRef") if each in schema]:
            try:
                found = resolver.lookup(schema[keyword])
            # A pointer that leads through a string or a number ends in one of the others.
            except (Unresolvable, ValueError, TypeError, AttributeError):
                found = None
            if not found or not isinstance(found.contents, dict | bool):
                self._skip(schema, keyword)
            elif isinstance(found.contents, dict) and id(found.contents) not in self._paths:
                # It stands under a name that is no keyword, such as OpenAPI's `components`.
                self._prune(found.contents, (*self._paths[id(schema)], keyword))
                self._follow_references(found.contents, found.resolver)
        for _, holder, key in _places(schema):
            if isinstance(inner := holder[key], dict) and id(inner) in self._paths:
                resource = self._drafted.create_resource(inner)
                self._follow_references(inner, resolver.in_subresource(resource))

    def _loosen_negations(self, schema: Json) -> None:
        """Under these, a schema that allows more makes the whole allow less."""
        for keyword in [each for each in ("oneOf", "not", "if") if each in schema]:
            path = (*self._paths[id(schema)], keyword)
            if any(each[: len(path)] == path for each in self.skipped):
                if keyword == "oneOf":
                    schema.setdefault("anyOf", schema[keyword])
                self._skip(schema, keyword)


# Apps send the same tools with every message.
@lru_cache(maxsize=256)
def _read(text: str) -> _Pruned:
    return _Pruned(json.loads(text))


def _draft_of(schema: Json) -> Any:
    with suppress(ValueError):
        if isinstance(schema.get("$schema"), str):
            draft: Any = validator_for(schema, Draft202012Validator)
            return Draft202012Validator if draft is Draft3Validator else draft
    return Draft202012Validator


def _places(schema: Json) -> Iterator[tuple[_Path, Any, str | int]]:
    """Where a subschema belongs: the steps to it, what holds it, and under which key."""
    for keyword, value in schema.items():
        if keyword in _LISTED and isinstance(value, list):
            yield from (((keyword, at), value, at) for at in range(len(value)))
        elif keyword in _NAMED and isinstance(value, dict):
            for name, inner in value.items():
                if not (keyword == "dependencies" and isinstance(inner, list)):
                    yield (keyword, name), value, name
        elif keyword in _ONE:
            yield (keyword,), schema, keyword


def _outline(keyword: str, value: object) -> object:
    """With its subschemas empty, so that a fault in one of those is not blamed on it."""
    if keyword in _LISTED and isinstance(value, list):
        return [{}][: len(value)]
    if keyword == "dependencies" and isinstance(value, dict):
        return {name: each for name, each in value.items() if isinstance(each, list)}
    return {} if keyword in _ONE | _NAMED and isinstance(value, dict) else value


def _is_usable(keyword: str, value: Any) -> bool:
    """What a meta-schema does not tell."""
    try:
        if keyword == "pattern":
            return _matcher(value) is not None
        if keyword == "patternProperties":  # the library matches these itself
            re.compile("|".join(value))
            return all(map(re.compile, value))
        if keyword == "$id" or (keyword == "id" and isinstance(value, str)):
            urlsplit(value)
    except (re.error, ValueError, OverflowError, AttributeError, TypeError):
        return False
    return not isinstance(value, float) or math.isfinite(value)


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object] | None:
    """Python's dialect, as pydantic's users write it, or else ECMAScript's, as zod's do."""
    with suppress(re.error, OverflowError, ValueError, RecursionError):
        return re.compile(pattern).search
    # Without the flag `\p{L}` would be four letters, and with it `[\w-.]` is an error.
    for flags in ("u",) if re.search(r"\\[pPu]\{", pattern) else ("u", ""):
        with suppress(regress.RegressError):
            return regress.Regex(pattern, flags).find
    return None


def _pattern(_: Validator, pattern: str, value: object, __: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and (matches := _matcher(pattern)) and matches(value) is None:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(_: Validator, step: float, value: object, __: Json) -> Iterator[ValidationError]:
    """In decimal, as both were written: in binary, 19.99 is no multiple of 0.01."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


@cache
def _with_our_keywords(draft: Any) -> Any:
    return extend(draft, {"pattern": _pattern, "multipleOf": _multiple_of})  # type: ignore[no-untyped-call]

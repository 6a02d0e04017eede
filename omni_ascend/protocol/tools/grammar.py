"""A client's schema, rewritten so that `llama-server` makes a sound grammar of it, and quickly.

Given a schema as it comes, that server may refuse it, work on it for minutes, or write with no
grammar at all. So only what it is known to enforce is kept, and the rest is loosened: every reply
is still checked against the original.
"""

import json
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from omni_ascend.protocol.tools.grammar_patterns import grammar_pattern
from omni_ascend.protocol.tools.offers import Tool
from omni_ascend.protocol.wire import Json

# In subschemas read, properties and values written, and tens of repeats.
_BUDGET = 6000
_DEEPEST = 24
# The server copies the whole schema for each definition.
_MOST_DEFINITIONS = 64
_MOST_ALTERNATIVES = 256
# Readings of one text that the server follows at once. Nested unions multiply them.
_MOST_READINGS = 128
# Their cost grows with the square of their number.
_MOST_OPTIONAL = 64
_MOST_CHOICES = 512
_MOST_REPEATS = 500
_LONGEST_LITERAL = 200
_LARGEST_INTEGER = 10**15 - 1

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_FORMATS = ("date", "time", "date-time", "uuid")
_TYPE_HINTS = {"properties": "object", "items": "array", "prefixItems": "array"}
# With one of these, a valid object may need a property that is not listed.
_OPENING = frozenset(
    {"patternProperties", "minProperties", "dependencies", "dependentRequired", "dependentSchemas"}
    | {"if", "not", "$dynamicRef"}
)
_WITHOUT_EFFECT = frozenset({"$ref", "allOf", "anyOf", "oneOf", "title", "description", "default"})
# The server spells "any other key" byte by byte, without escapes.
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_]{1,40}")


class _Subschema(NamedTuple):
    schema: Any
    # What its references start from.
    root: Json


# Schemas that all apply to one value, with their references and unions resolved.
_Alternative = tuple[_Subschema, ...]
_UNKNOWN = _Subschema({"if": True}, {})


class _TooLargeError(Exception):
    pass


def grammar_schema(schema: Json) -> Json:
    """For the `json_schema` field of `/completion`. An empty schema means any object."""
    return _Rewriter().rewrite(schema or {"type": "object"})


def call_grammar_schema(tools: Sequence[Tool]) -> Json:
    """The same for what stands between the tags of a call to one of `tools`."""
    calls = [
        {
            "properties": {
                "name": {"const": tool.name},
                # An `$id` keeps each tool's references its own.
                "arguments": {**tool.parameters, "type": "object", "$id": "arguments"},
            },
            "required": ["name", "arguments"],
        }
        for tool in tools
    ]
    return grammar_schema({"anyOf": calls})


class _Rewriter:
    """Breadth first, so that it is the deepest parts that are loosened when the budget ends.

    A `$ref` is written only for an item or a property, so no rule can begin with itself.
    """

    def __init__(self) -> None:
        self._budget = _BUDGET
        self._waiting: deque[tuple[list[_Alternative], int, int, list[Json]]] = deque()
        # For each distinct subschema, the places where it is used. They are filled in last.
        self._places: dict[object, list[Json]] = {}
        self._shared = 0
        self._depth = 0

    def rewrite(self, schema: Json) -> Json:
        top = self._place([_Subschema(schema, schema)], 1)
        definitions: Json = {}
        written = []
        while self._waiting:
            alternatives, readings, self._depth, places = self._waiting.popleft()
            written.append((self._union(alternatives, readings), places))
        for body, places in written:
            if len(places) > 1:
                definitions[name := f"d{len(definitions)}"] = body
                body = {"$ref": f"#/$defs/{name}"}
            for place in places:
                place.update(body)
        # At the very top, a `$ref` hides all others, and a property can take a built-in's name.
        return {"anyOf": [top], "$defs": definitions}

    def _place(self, parts: Iterable[_Subschema], readings: int) -> Json:
        """Where the schema for a value that fits all `parts` will stand."""
        try:
            alternatives = self._all_of(parts if self._depth < _DEEPEST else (), ())
        except _TooLargeError:
            return _anything()
        identities = (tuple(id(part.schema) for part in each) for each in alternatives)
        key: tuple[object, ...] = (readings, *identities)
        if len(self._places.get(key, ())) == 1:
            if self._shared == _MOST_DEFINITIONS:
                key = (*key, len(self._places))
            else:
                self._shared += 1
        if key not in self._places:
            self._places[key] = []
            self._waiting.append((alternatives, readings, self._depth + 1, self._places[key]))
        place: Json = {}
        self._places[key].append(place)
        return place

    def _affords(self, cost: int) -> bool:
        self._budget -= cost
        return self._budget >= 0

    def _all_of(self, parts: Iterable[_Subschema], within: tuple[int, ...]) -> list[_Alternative]:
        found: list[_Alternative] = [()]
        for part in parts:
            found = self._combined(found, self._alternatives(part, within))
        return found

    def _combined(self, some: list[_Alternative], others: list[_Alternative]) -> list[_Alternative]:
        count = len(some) * len(others)
        if count > _MOST_ALTERNATIVES or not self._affords(max(count - 1, 0)):
            raise _TooLargeError
        return [one + other for one in some for other in others]

    def _alternatives(self, part: _Subschema, within: tuple[int, ...]) -> list[_Alternative]:
        schema, root = part
        if not self._affords(1) or len(within) > _DEEPEST:
            raise _TooLargeError
        if schema is False or id(schema) in within:
            return []
        if not isinstance(schema, dict):
            return [()]
        if isinstance(schema.get("$id"), str) and not schema["$id"].startswith("#"):
            root = schema
        within = (*within, id(schema))
        inner = [_Subschema(each, root) for each in _typed(schema, "allOf", list)]
        if isinstance(reference := schema.get("$ref"), str):
            inner.append(_target(reference, root))
        own = (_Subschema(schema, root),) if schema.keys() - _WITHOUT_EFFECT else ()
        found = self._combined([own], self._all_of(inner, within))
        for keyword in ("anyOf", "oneOf"):
            if branches := _typed(schema, keyword, list):
                each = (self._alternatives(_Subschema(one, root), within) for one in branches)
                found = self._combined(found, list(chain.from_iterable(each)))
        return found

    def _union(self, alternatives: list[_Alternative], readings: int) -> Json:
        by_type: dict[str, list[_Alternative]] = {}
        choices: list[object] = []
        for parts in alternatives:
            listed = _choices(parts)
            if listed and self._affords(len(listed)):
                choices += listed
            else:
                for name in _types(parts):
                    by_type.setdefault(name, []).append(parts)
        forms: list[Json] = [{"enum": choices}] if choices else []
        for name, group in by_type.items():
            tag = _tag(group) if name == "object" else None
            inner = readings if tag else readings * len(group)
            if inner > _MOST_READINGS or not all(group) or not self._affords(len(group)):
                forms.append({"type": name})
            else:
                forms += [self._form(name, parts, inner, tag) for parts in group]
        return forms[0] if len(forms) == 1 else {"anyOf": forms} if forms else _anything()

    def _form(self, name: str, parts: _Alternative, readings: int, tag: str | None) -> Json:
        match name:
            case "object":
                return {"type": name} | self._object(parts, readings, tag)
            case "array":
                return {"type": name} | self._array(parts, readings)
            case "string":
                return {"type": name} | self._string(parts)
            case "integer" if self._affords(2):
                return _integer(parts)
        return {"type": name}

    def _object(self, parts: _Alternative, readings: int, tag: str | None) -> Json:
        required = _required(parts)
        listed = chain.from_iterable(_values(parts, "properties", dict))
        names = list(dict.fromkeys(chain([tag] if tag else [], listed, required)))
        if not self._affords(len(names) * len(parts)):
            return {}
        others = _inner(parts, "additionalProperties")
        is_open = any(_OPENING & part.schema.keys() for part in parts)
        if any(each.schema is False for each in others):
            is_open = bool(_values(parts, "patternProperties", dict))
        elif others or not names:
            is_open = True
        optional = [name for name in names if name not in required]
        if len(optional) > _MOST_OPTIONAL:
            names, is_open, others = [name for name in names if name in required], True, []
        elif _values(parts, "patternProperties", dict):
            others = []
        if not all(map(_PLAIN_KEY.fullmatch if is_open else _can_be_key, names)):
            return {}
        self._budget -= min(len(optional), _MOST_OPTIONAL) ** 2 // 16
        properties = {
            name: self._place(inner, readings)
            for name, inner in ((name, _property(parts, name)) for name in names)
            if all(each.schema is not False for each in inner)
        }
        return {
            "properties": properties,
            "required": [name for name in properties if name in required],
            "additionalProperties": is_open and self._place(others, readings),
        }

    def _array(self, parts: _Alternative, readings: int) -> Json:
        lengths = self._lengths(parts, "minItems", "maxItems")
        for schema, root in parts:
            # The second is the spelling of drafts before 2020.
            for keyword, rest in (("prefixItems", "items"), ("items", "additionalItems")):
                if items := _typed(schema, keyword, list):
                    least, most = _bounds(parts, "minItems", "maxItems")
                    if schema.get(rest) or not least <= len(items) <= min(most, _MOST_OPTIONAL):
                        return {"items": _anything(), **lengths}
                    places = [self._place([_Subschema(each, root)], readings) for each in items]
                    return {"prefixItems": places}
        return {"items": self._place(_inner(parts, "items"), readings), **lengths}

    def _string(self, parts: _Alternative) -> Json:
        patterns = _values(parts, "pattern", str)
        if patterns and (pattern := grammar_pattern(patterns[0])):
            repeats = sum(map(int, re.findall(r"([0-9]+),?\}", pattern)))
            if self._affords((len(pattern) + repeats) // 10):
                return {"pattern": pattern}
        lengths = self._lengths(parts, "minLength", "maxLength")
        formats = [name for name in _values(parts, "format", str) if name in _FORMATS]
        return {"format": formats[0]} if formats and not patterns and not lengths else lengths

    def _lengths(self, parts: _Alternative, lower: str, upper: str) -> Json:
        least, most = _bounds(parts, lower, upper)
        return {
            keyword: int(bound)
            for keyword, bound in ((lower, least), (upper, most))
            if least <= most and 0 <= bound <= _MOST_REPEATS and self._affords(int(bound) // 10)
        }


def _anything() -> Json:
    """To the server, an empty schema means an object."""
    return {"type": [name for name in _TYPES if name != "integer"]}


def _target(reference: str, root: Json) -> _Subschema:
    if reference != "#" and not reference.startswith("#/"):
        return _UNKNOWN
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return _UNKNOWN
    return _Subschema(target, root)


def _typed(schema: Json, keyword: str, kind: type) -> Any:
    """A keyword of the wrong type counts as absent."""
    return value if isinstance(value := schema.get(keyword), kind) else kind()


def _values(parts: _Alternative, keyword: str, kind: type) -> list[Any]:
    return [value for part in parts if (value := _typed(part.schema, keyword, kind))]


def _inner(parts: _Alternative, keyword: str) -> list[_Subschema]:
    found = (_Subschema(schema.get(keyword), root) for schema, root in parts)
    return [each for each in found if isinstance(each.schema, dict | bool)]


def _property(parts: _Alternative, name: str) -> list[_Subschema]:
    return [
        _Subschema(properties[name], root)
        for schema, root in parts
        if name in (properties := _typed(schema, "properties", dict))
    ]


def _required(parts: _Alternative) -> dict[str, None]:
    names = chain.from_iterable(_values(parts, "required", list))
    return dict.fromkeys(name for name in names if isinstance(name, str))


def _types(parts: _Alternative) -> list[str]:
    allowed, is_stated = set(_TYPES), False
    for schema, _ in parts:
        stated = _typed(schema, "type", list) or [schema.get("type")]
        if all(name in _TYPES for name in stated):
            allowed &= {*stated, "integer"} if "number" in stated else set(stated)
            is_stated = True
    hinted = {kind for hint, kind in _TYPE_HINTS.items() if any(hint in p.schema for p in parts)}
    if hinted and not is_stated:
        allowed = hinted
    if "number" in allowed:
        allowed.discard("integer")
    return [name for name in _TYPES if name in allowed]


def _choices(parts: _Alternative) -> list[object]:
    """The only values allowed, if they are listed, few and simple."""
    lists = [[part.schema["const"]] for part in parts if "const" in part.schema]
    lists += _values(parts, "enum", list)
    shortest: list[object] = min(lists, key=len, default=[])
    return shortest if len(shortest) <= _MOST_CHOICES and all(map(_is_literal, shortest)) else []


def _is_literal(value: object) -> bool:
    """Not an object or an array, in which the server would follow a `$ref`."""
    if isinstance(value, str):
        return len(value) <= _LONGEST_LITERAL and not re.search("[\ud800-\udfff]", value)
    return value is None or (isinstance(value, int | float) and abs(value) < 2**63)


def _can_be_key(name: str) -> bool:
    return _is_literal(name) and name not in ("$ref", "*")


def _tag(objects: list[_Alternative]) -> str | None:
    """A property whose value tells them apart. Written first, it leaves one reading."""

    def values(name: str) -> Iterator[str | None]:
        for parts in objects:
            inner = tuple(each for each in _property(parts, name) if isinstance(each.schema, dict))
            listed = _choices(inner) if name in _required(parts) else []
            yield json.dumps(listed) if len(listed) == 1 else None

    for name in list(_required(objects[0]))[:8] if len(objects) > 1 else ():
        if len(set(values(name)) - {None}) == len(objects):
            return name
    return None


def _numbers(parts: _Alternative, keyword: str) -> list[float]:
    found = (part.schema.get(keyword) for part in parts)
    return [each for each in found if type(each) in (int, float) and abs(each) < math.inf]


def _bounds(parts: _Alternative, lower: str, upper: str) -> tuple[float, float]:
    least = max(_numbers(parts, lower), default=-math.inf)
    return least, min(_numbers(parts, upper), default=math.inf)


def _integer(parts: _Alternative) -> Json:
    """With both bounds or neither: given one, the server allows wrong values and leading zeros."""
    lower = [math.ceil(bound) for bound in _numbers(parts, "minimum")]
    lower += [math.floor(bound) + 1 for bound in _numbers(parts, "exclusiveMinimum")]
    upper = [math.floor(bound) for bound in _numbers(parts, "maximum")]
    upper += [math.ceil(bound) - 1 for bound in _numbers(parts, "exclusiveMaximum")]
    least, most = max([-_LARGEST_INTEGER, *lower]), min([_LARGEST_INTEGER, *upper])
    if least > most:  # its integers have 16 digits at most, but a number can have an exponent
        return {"type": "number"}
    if (least, most) == (-_LARGEST_INTEGER, _LARGEST_INTEGER):
        return {"type": "integer"}
    return {"type": "integer", "minimum": least, "maximum": most}

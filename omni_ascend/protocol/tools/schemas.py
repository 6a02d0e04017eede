"""Clients' JSON Schemas. No reference is ever fetched. Slow to import, so import it late."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json, count_values

MAX_SCHEMA_BYTES = 64 * 1024
# Each can be a schema of its own, and then takes a fraction of a millisecond to check.
MAX_SCHEMA_VALUES = 4000
_LONGEST_MESSAGE = 300


def schema_problem(schema: Json) -> str | None:
    """Why `schema` cannot be used, as the rest of a sentence that starts with its name."""
    text = json.dumps(schema, ensure_ascii=False)
    if (size := len(text.encode(errors="replace"))) > MAX_SCHEMA_BYTES:
        return phrase(
            "takes {size} bytes; the limit is {max_schema_bytes}.",
            size=size,
            max_schema_bytes=MAX_SCHEMA_BYTES,
        )
    if count_values(text) > MAX_SCHEMA_VALUES:
        return phrase(
            "has more than {max_schema_values} values, which is the limit.",
            max_schema_values=MAX_SCHEMA_VALUES,
        )
    return _problem(text)


# Apps send the same tools with every message.
@lru_cache(maxsize=256)
def _problem(text: str) -> str | None:
    schema = json.loads(text)
    try:
        text.encode()
        validator_for(schema, Draft202012Validator).check_schema(schema)
        resource = Resource.from_contents(schema, DRAFT202012)
        _follow_references(resource, Registry().resolver_with_root(resource))
    except SchemaError as error:
        return phrase("is not a valid JSON Schema: {error}.", error=_described(error))
    except Unresolvable as error:
        return phrase(
            "refers to {ref!r}, which is not inside it, and nothing is fetched.", ref=error.ref[:80]
        )
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        # The libraries trust some keywords, such as `$schema`, before they have checked them.
        return phrase("is not a valid JSON Schema: {error}.", error=str(error)[:_LONGEST_MESSAGE])
    return None


def _follow_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict):
        for key in resource.contents.keys() & {"$ref", "$dynamicRef"}:
            resolver.lookup(resource.contents[key])
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))


def mismatch(schema: Json, value: Any) -> str | None:
    """Where `value` departs from `schema`. A pattern or a reference can make this take for ever."""
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    error = best_match(validator.iter_errors(value))
    return _described(error) if error else None


def _described(error: ValidationError | SchemaError) -> str:
    message = error.message
    if len(message) > _LONGEST_MESSAGE:  # it starts with the value, and ends with the rule
        message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
    return phrase("at {json_path}, {message}", json_path=error.json_path[:100], message=message)

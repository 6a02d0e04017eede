"""Check JSON against a type with pydantic, and name the field that is wrong.

pydantic is slow to import, so nothing that `chat` or `--help` starts with may import this.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

from pydantic import StringConstraints, TypeAdapter, ValidationError

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase

# Only with a constraint does pydantic look inside a string, and find half a surrogate pair.
Unicode = Annotated[str, StringConstraints(min_length=0)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_adapter = cache(TypeAdapter)
_PROBLEMS = {
    "missing": "is missing",
    "string_type": "must be text in double quotes",
    "string_too_short": "is empty",
    "string_unicode": "holds half of a surrogate pair",
    "bool_type": "must be true or false",
    "float_type": "must be a number",
    "greater_than_equal": "must be at least {ge:.16g}",
    "less_than_equal": "must be at most {le:.16g}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
    **dict.fromkeys(("int_type", "int_parsing", "multiple_of"), "must be a whole number"),
    **dict.fromkeys(("list_type", "tuple_type"), "must be a list"),
    **dict.fromkeys(("dict_type", "dataclass_type", "model_type"), "must be a JSON object"),
}


class FieldError(RefusedError):
    """A refusal that is about one field of a request or a file."""

    def __init__(self, field: str, problem: str, fix: str = "", *, reason: str | None = None):
        super().__init__(
            phrase("`{field}` {problem}", field=field, problem=problem), fix, reason=reason
        )
        self.field = field


@contextmanager
def naming(field: str) -> Iterator[None]:
    """Blame `field` for a refusal from code that knows nothing of fields."""
    try:
        yield
    except FieldError:
        raise
    except RefusedError as error:
        problem = phrase("cannot be used. {cause}", cause=error.cause)
        raise FieldError(field, problem, error.fix, reason=error.reason) from None


def validate(shape: Any, value: object, path: str = "", *, strict: bool | None = None) -> Any:
    """`value` as a `shape`. A validator's ValueError continues the sentence "`field` ..."."""
    try:
        return _adapter(shape).validate_python(value, strict=strict)
    except ValidationError as error:
        first = error.errors()[0]
    path += "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    words = _PROBLEMS.get(first["type"])
    problem = (
        words.format(**first.get("ctx", {}))
        if words
        else phrase("is wrong: {message}", message=first["msg"])
    )
    raise FieldError(path.removeprefix("."), problem + ".")

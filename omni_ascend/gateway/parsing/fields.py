"""Typed access to a client's JSON. A wrong type is refused under the field's own path."""

from collections.abc import Collection, Container
from typing import Any, TypeVar, cast

from pydantic import confloat

from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError, Unicode, validate

Choice = TypeVar("Choice", bound=str)


class Fields:
    """A JSON object. A field that is null counts as absent."""

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise FieldError(path or "the message", "must be a JSON object.")
        self.values: dict[str, Any] = value
        self.path = path

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def name(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def refuse(
        self, key: str, problem: str, fix: str = "", reason: str | None = None
    ) -> FieldError:
        return FieldError(self.name(key), problem, fix, reason=reason)

    def require(self, key: str) -> None:
        if key not in self:
            raise self.refuse(key, "is missing.")

    def first(self, *keys: str) -> str:
        """Of several names for one field, the one in use."""
        return next((key for key in keys if self.values.get(key)), keys[0])

    def other_names(self, known: Container[str]) -> list[str]:
        """The paths of the fields that are given and are not `known`, and so have no effect."""
        return [self.name(key[:80]) for key in self.values if key in self and key not in known]

    def get(self, key: str, shape: Any, default: object = None) -> Any:
        """The field as a `shape`, which is any type that pydantic can check."""
        value = self.values.get(key)
        return default if value is None else validate(shape, value, self.name(key), strict=True)

    def text(self, key: str, default: str = "", *, longest: int | None = None) -> str:
        text: str = self.get(key, Unicode, default)
        if longest and len(text) > longest:
            problem = f"has more than {longest} characters."
            raise self.refuse(key, problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
        return text

    def choice(self, key: str, choices: Collection[Choice], default: str = "") -> Choice:
        value = self.text(key) or default
        if value not in choices:
            fix = f"Use one of {', '.join(choices)}."
            raise self.refuse(key, f"is {value[:40]!r}.", fix, Reason.UNSUPPORTED_VALUE)
        return cast(Choice, value)

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.get(key, bool, default))

    def number(self, key: str, least: float, most: float = 2**31 - 1) -> float | None:
        value: float | None = self.get(key, confloat(ge=least, le=most))
        return value

    def integer(self, key: str, least: int, most: int = 2**31 - 1) -> int | None:
        value = self.get(key, confloat(ge=least, le=most, multiple_of=1))  # 2.0 is whole too
        return None if value is None else round(value)

    def child(self, key: str) -> "Fields":
        return Fields(self.get(key, dict, {}), self.name(key))

    def items(self, key: str, *, most: int | None = None) -> list[Any]:
        items: list[Any] = self.get(key, list, [])
        if most and len(items) > most:
            raise self.refuse(key, f"has more than {most} items.")
        return items

    def children(self, key: str, *, most: int | None = None) -> list["Fields"]:
        items = enumerate(self.items(key, most=most))
        return [Fields(item, f"{self.name(key)}[{at}]") for at, item in items]

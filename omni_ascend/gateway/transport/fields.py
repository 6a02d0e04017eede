"""Typed access to a client's JSON. A wrong type is refused under the field's own path."""

from typing import Any

from pydantic import confloat

from omni_ascend.support.validation import FieldError, Unicode, validate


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

    def first(self, *keys: str) -> str:
        """Of several names for one field, the one in use."""
        return next((key for key in keys if self.values.get(key)), keys[0])

    def get(self, key: str, shape: Any, default: object = None) -> Any:
        """The field as a `shape`, which is any type that pydantic can check."""
        value = self.values.get(key)
        return default if value is None else validate(shape, value, self.name(key), strict=True)

    def text(self, key: str, default: str = "") -> str:
        return str(self.get(key, Unicode, default))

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

    def items(self, key: str) -> list[Any]:
        return list(self.get(key, list, []))

    def children(self, key: str) -> list["Fields"]:
        return [Fields(item, f"{self.name(key)}[{at}]") for at, item in enumerate(self.items(key))]

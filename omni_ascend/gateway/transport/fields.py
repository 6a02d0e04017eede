"""Typed access to a client's JSON. A wrong type is refused under the field's own path."""

import math
from collections.abc import Iterator
from typing import Any

from omni_ascend.gateway.transport.failures import FieldError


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

    def text(self, key: str, default: str = "") -> str:
        value: str = self._typed(key, (str,), "a string", default)
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise self.refuse(key, "holds half of a surrogate pair.") from None
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self._typed(key, (bool,), "true or false", default))

    def number(self, key: str, least: float, most: float = 2**31 - 1) -> float | None:
        value: float | None = self._typed(key, (int, float), "a number", None)
        if value is not None and not least <= value <= most:
            raise self.refuse(key, f"must be between {least:g} and {most:g}.")
        return value

    def integer(self, key: str, least: int, most: int = 2**31 - 1) -> int | None:
        value = self.number(key, least, most)
        if value is not None and value != math.floor(value):
            raise self.refuse(key, "must be a whole number.")
        return None if value is None else int(value)

    def child(self, key: str) -> "Fields":
        return Fields(self._typed(key, (dict,), "a JSON object", {}), self.name(key))

    def items(self, key: str) -> list[Any]:
        return list(self._typed(key, (list,), "a list", []))

    def children(self, key: str) -> Iterator["Fields"]:
        for index, item in enumerate(self.items(key)):
            yield Fields(item, f"{self.name(key)}[{index}]")

    def _typed(self, key: str, kinds: tuple[type, ...], wanted: str, default: object) -> Any:
        value = self.values.get(key)
        if value is None:
            return default
        if type(value) not in kinds:
            raise self.refuse(key, f"must be {wanted}.")
        return value

"""Typed access to a client's JSON. A wrong type is refused under the field's own path."""

from collections.abc import Collection
from typing import Any, TypeVar, cast

from pydantic import confloat

from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.support.validation import FieldError, Unicode, validate

Choice = TypeVar("Choice", bound=str)
_LONGEST_KEY = 80


class Fields:
    """A JSON object that remembers what was read from it. A field that is null counts as absent.

    Looking with `in`, or at `values`, is not reading.
    """

    __slots__ = ("_has_effect", "_ignored_within", "_nested", "path", "values")

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise FieldError(path or "the message", "must be a JSON object.")
        self.values: dict[str, Any] = value
        self.path = path
        # Of each key that was asked about.
        self._has_effect: dict[str, bool] = {}
        self._nested: dict[str, Fields | list[Fields]] = {}
        self._ignored_within: tuple[str, ...] = ()

    def __contains__(self, key: str) -> bool:
        self._has_effect.setdefault(key, False)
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
        self.accept(*(key for key in keys if not self.values.get(key)))
        return next((key for key in keys if self.values.get(key)), keys[0])

    def accept(self, *keys: str) -> None:
        """Count as read what clients routinely send, and what asks nothing of us."""
        for key in keys:
            self._has_effect[key] = True

    def accept_whole(self) -> None:
        """For an object that is left out, and reported in some other way."""
        self.accept(*self.values)
        self._nested.clear()

    def ignore(self, *keys: str) -> None:
        """These have no effect, although they may have been read."""
        for key in keys:
            self._has_effect[key] = False
            self._nested.pop(key, None)

    def ignore_within(self, key: str, paths: Collection[str]) -> None:
        """These parts of a field that is otherwise read whole have no effect."""
        self._ignored_within += tuple(f"{key}.{path}" for path in paths)

    def unread(self) -> list[str]:
        """The paths of the given fields that have no effect, at every depth, as in `a[].b`.

        An object that was fetched but never looked into, such as a schema, counts as read whole.
        """
        names: dict[str, None] = {}
        self._name_unread(self.name(""), names)
        return list(names)

    def _name_unread(self, prefix: str, names: dict[str, None]) -> None:
        for key, value in self.values.items():
            if value is not None and not self._has_effect.get(key):
                names[prefix + key[:_LONGEST_KEY]] = None
        names.update(dict.fromkeys(prefix + path for path in self._ignored_within))
        for key, nested in self._nested.items():
            step, objects = ("[].", nested) if isinstance(nested, list) else (".", [nested])
            for each in objects:
                if each._has_effect:
                    each._name_unread(prefix + key + step, names)

    def raw(self, key: str) -> Any:
        """The field unchecked, for one that has several forms."""
        self._has_effect[key] = True
        return self.values.get(key)

    def get(self, key: str, shape: Any, default: object = None) -> Any:
        """The field as a `shape`, which is any type that pydantic can check."""
        value = self.raw(key)
        return default if value is None else validate(shape, value, self.name(key), strict=True)

    def text(self, key: str, default: str = "", *, longest: int | None = None) -> str:
        text: str = self.get(key, Unicode, default)
        if longest and len(text) > longest:
            problem = phrase("has more than {longest} characters.", longest=longest)
            raise self.refuse(key, problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
        return text

    def choice(self, key: str, choices: Collection[Choice], default: str = "") -> Choice:
        value = self.text(key) or default
        if value not in choices:
            fix = phrase("Use one of {choices}.", choices=", ".join(choices))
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
        if not isinstance(child := self._nested.get(key), Fields):
            child = self._nested[key] = Fields(self.get(key, dict, {}), self.name(key))
        return child

    def items(self, key: str, *, most: int | None = None) -> list[Any]:
        items: list[Any] = self.get(key, list, [])
        if most and len(items) > most:
            raise self.refuse(key, phrase("has more than {most} items.", most=most))
        return items

    def children(self, key: str, *, most: int | None = None) -> list["Fields"]:
        items, name = self.items(key, most=most), self.name(key)
        if not isinstance(children := self._nested.get(key), list):
            children = [Fields(item, f"{name}[{at}]") for at, item in enumerate(items)]
            self._nested[key] = children
        return children

"""Messages that remember how they were made, so that a command can say them in Chinese.

A phrase is its English text to all other code. It stays a phrase through `str`, `+`, `strip`,
`rstrip`, `removesuffix` and `joined`, in an error, and as a value of another phrase.
"""

import re
import warnings
from collections.abc import Iterable

# Not `string.Formatter`, whose import every command would pay for.
_FIELD = r"(\{\{|\}\}|[^{}]+)|\{(\w+)([^{}]*)\}"

# Words of the template, or a placeholder's name and its value.
Part = str | tuple[str, str]


class Phrase(str):
    parts: tuple[Part, ...]

    @staticmethod
    def of(parts: Iterable[Part]) -> "Phrase":
        kept = tuple(filter(None, parts))
        made = Phrase("".join(map(_text_of, kept)))
        made.parts = kept
        return made

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return joined("", [self, other])

    def __radd__(self, other: str) -> str:
        return joined("", [other, self])

    def strip(self, chars: str | None = None, /) -> str:
        start = len(self) - len(self.lstrip(chars))
        return _cut(self, start, len(super().rstrip(chars)))

    def rstrip(self, chars: str | None = None, /) -> str:
        return _cut(self, 0, len(super().rstrip(chars)))

    def removesuffix(self, suffix: str, /) -> str:
        return _cut(self, 0, len(super().removesuffix(suffix)))


def phrase(template: str, /, **values: object) -> str:
    """As `template.format(**values)`. The template is a literal, and a value may be a phrase."""
    parts: list[Part] = []
    for words, name, style in re.findall(_FIELD, template):
        if name:
            value = values[name]
            parts.append((name, ("{" + style + "}").format(value) if style else str(value)))
        else:
            parts.append(words[0] if words in ("{{", "}}") else words)
    return Phrase.of(parts)


def joined(separator: str, texts: Iterable[str]) -> str:
    """As `separator.join(texts)`, which would forget the phrases among them."""
    items = list(texts)
    if len(items) == 1:
        return items[0]
    if not any(isinstance(item, Phrase) for item in items):
        return separator.join(items)
    parts: list[Part] = []
    for item in items:
        parts += [separator, ("item", item)]
    return Phrase.of(parts[1:])


def warn_program(text: str, category: type[Warning] = UserWarning) -> None:
    """A Python warning of a plain string, since test runners serialise no other."""
    warning = category("".join(text))
    vars(warning)["phrase"] = text
    warnings.warn(warning, stacklevel=3)


def _text_of(part: Part) -> str:
    return part if isinstance(part, str) else part[1]


def _cut(text: str, start: int, end: int) -> str:
    if start <= 0 and end >= len(text):
        return text
    if not isinstance(text, Phrase) or end <= max(start, 0):
        return text[max(start, 0) : max(end, 0)]
    parts: list[Part] = []
    for part in text.parts:
        whole = _text_of(part)
        if kept := _cut(whole, start, end):
            parts.append(kept if isinstance(part, str) else (part[0], kept))
        start, end = start - len(whole), end - len(whole)
    return Phrase.of(parts)

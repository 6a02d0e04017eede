"""Lay out text for a terminal, where a Chinese character takes two columns and ends a word."""

import re
import unicodedata

_WIDE = "\u2e80-\u9fff\uff00-\uffef"
_CLOSING = r"，。、；：？！）”\]"
# A command in backticks, a run of Latin text or a Chinese character, with the marks that cling.
_WORD = re.compile(rf" *[（“\[]*(?:(?:`[^`]*`|[^ {_WIDE}])+|[{_WIDE}])[{_CLOSING}]*")


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def wrapped(text: str, width: int) -> list[str]:
    """Paths and commands stay whole, to be copied."""
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and width_of(lines[-1] + word) > width:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines

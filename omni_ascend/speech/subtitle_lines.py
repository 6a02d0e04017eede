"""Lay the text of one subtitle out on at most two lines."""

import re
import unicodedata
from collections.abc import Sequence

from omni_ascend.speech.sentences import (
    CLAUSE_END,
    LOOSE_SPACE,
    SENTENCE_END,
    SPACE,
    WORD_END,
    breaks_in,
    is_wide,
)

# A line holds 42 letters or 16 Chinese characters.
_LETTER_WIDTH, _WIDE_WIDTH = 8, 21
LINE_WIDTH = 42 * _LETTER_WIDTH
# Best first. Any other break may fall inside a Chinese word.
CLEAN_BREAKS = (SENTENCE_END, CLAUSE_END, LOOSE_SPACE, SPACE)


def on_one_line(text: str) -> str:
    """A blank line would end its cue."""
    visible = (" " if unicodedata.category(char) == "Cc" else char for char in text)
    return " ".join("".join(visible).split())


def in_lines(
    text: str, breaks: Sequence[re.Pattern[str]] = (*CLEAN_BREAKS, WORD_END)
) -> list[str] | None:
    """One line, or two that break at punctuation or else evenly. None if two are too few."""
    if width(text) <= LINE_WIDTH:
        return [text]
    if width(text) > 2 * LINE_WIDTH:
        return None
    for pattern in breaks:
        pairs = [[text[:end].rstrip(), text[end:]] for end in breaks_in(text, pattern)]
        if pairs and _widest(best := min(pairs, key=_widest)) <= LINE_WIDTH:
            return best
    return None


def width(text: str) -> int:
    return sum(_WIDE_WIDTH if is_wide(character) else _LETTER_WIDTH for character in text)


def _widest(lines: list[str]) -> int:
    return max(map(width, lines))

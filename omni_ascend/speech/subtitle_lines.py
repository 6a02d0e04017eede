"""Lay the text of one subtitle out on at most two lines."""

import re
import unicodedata

from omni_ascend.speech.sentences import CLAUSE_END, SENTENCE_END, breaks_in, is_wide
from omni_ascend.speech.text_diff import UNSPACED

# A line holds 42 letters or 16 Chinese characters.
_LETTER_WIDTH, _WIDE_WIDTH = 8, 21
LINE_WIDTH = 42 * _LETTER_WIDTH
# Chinese may break beside any character, but punctuation stays with its words.
WORD_END = re.compile(rf"\s+|(?<=[{UNSPACED}])(?=[\w“‘（《「『])|(?<=\w)(?=[{UNSPACED}])")


def on_one_line(text: str) -> str:
    """A blank line would end its cue."""
    visible = (" " if unicodedata.category(char) == "Cc" else char for char in text)
    return " ".join("".join(visible).split())


def in_lines(text: str) -> list[str] | None:
    """One line, or two that break at punctuation or else evenly. None if two are too few."""
    if width(text) <= LINE_WIDTH:
        return [text]
    if width(text) > 2 * LINE_WIDTH:
        return None
    for pattern in (SENTENCE_END, CLAUSE_END, WORD_END):
        pairs = [[text[:end].rstrip(), text[end:]] for end in breaks_in(text, pattern)]
        if pairs and _widest(best := min(pairs, key=_widest)) <= LINE_WIDTH:
            return best
    return None


def width(text: str) -> int:
    return sum(_WIDE_WIDTH if is_wide(character) else _LETTER_WIDTH for character in text)


def _widest(lines: list[str]) -> int:
    return max(map(width, lines))

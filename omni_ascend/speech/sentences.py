"""Cut a text into pieces that the model can read aloud in one turn each."""

import re
import unicodedata

# About 20 s of speech: 300 English letters, or 100 Chinese characters.
LONGEST_PIECE = 300
_SYLLABLE_LENGTH = 3
_CLOSERS = r"""[”’"'）)\]】》」』]*"""
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "No", "vs", r"e\.g", r"i\.e", "[A-Z]")
_FULL_STOP = "".join(rf"(?<!\b{short})" for short in _ABBREVIATIONS) + r"\."
# Best first. A cut falls at the end of a match.
_BREAKS = (
    re.compile(
        rf"(?:[。！？][。！？!?…]*{_CLOSERS}|(?:[!?…]|{_FULL_STOP}){_CLOSERS}(?=\s|[\u3400-\u9fff])"
        r"|\n[^\S\n]*\n)\s*"
    ),
    re.compile(r"\n\s*"),
    re.compile(rf"(?:[，、；：]|[,;:](?!\d)|—+){_CLOSERS}\s*"),
    re.compile(r"\s+"),
)


def split_for_reading(text: str) -> list[str]:
    """As many whole sentences to a piece as fit. Joined, the pieces are `text` again.

    A piece has nothing to pronounce only if the text has a long run of nothing to pronounce.
    """
    pieces = []
    start = 0
    while start < len(text):
        end = _end_of_piece(text, start)
        pieces.append(text[start:end])
        start = end
    return pieces


def reading_length(text: str) -> int:
    """In letters. A Chinese character or a digit takes as long to say as several."""
    return sum(map(_length, text))


def pronounceable(text: str) -> bool:
    return any(map(str.isalnum, text))


def _length(character: str) -> int:
    wide = unicodedata.east_asian_width(character) in "WF"
    return _SYLLABLE_LENGTH if wide or character.isdigit() else 1


def _end_of_piece(text: str, start: int) -> int:
    limit, length = start, 0
    while limit < len(text) and (length := length + _length(text[limit])) <= LONGEST_PIECE:
        limit += 1
    if limit == len(text):
        return limit
    horizon = limit + LONGEST_PIECE
    for pattern in _BREAKS:
        ends = [match.end() for match in pattern.finditer(text, start, horizon)]
        for end in reversed(ends):
            if end <= limit and pronounceable(text[start:end]) and pronounceable(text[end:horizon]):
                return end
    # Leave the next piece a word rather than a lone full stop, and an accent with its letter.
    whole = (end for end in range(limit, (start + limit) // 2, -1) if text[end].isalnum())
    return next(whole, limit)

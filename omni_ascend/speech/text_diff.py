"""Compare a text with what the model said, by what can be heard of the difference."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

# Han and kana are written without spaces, so each character counts as a word.
UNSPACED = "\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_GAP_IN_UNSPACED = re.compile(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")
# Marks that are part of a number: -5, 3.5, 1/2, 3~5.
_IN_NUMBER = re.compile(r"(?<![0-9A-Za-z-])-(?=\.?\d)|(?<=\d)[./~](?=\d)")
# Signs that are said as words, beside those of mathematics and money.
_SIGN = re.compile(r"[%‰°]|(?<=\w)[*^](?=\w)|(?<=\d )[-*/](?= \d)")


@dataclass(frozen=True)
class Difference:
    """Words of the text, and what was said in their place. Either may be empty."""

    expected: str
    said: str


def differences(expected: str, said: str) -> tuple[Difference, ...]:
    """Case, spacing and punctuation do not count. The signs of numbers and formulas do."""
    wanted, got = _audible_words(expected), _audible_words(said)
    matcher = SequenceMatcher(None, _folded(wanted), _folded(got), autojunk=False)
    return tuple(
        Difference(join_words(wanted[start:end]), join_words(got[said_start:said_end]))
        for change, start, end, said_start, said_end in matcher.get_opcodes()
        if change != "equal"
    )


def _audible_words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return split_words("".join(_audible(plain, at) for at in range(len(plain))))


def _audible(text: str, at: int) -> str:
    character, category = text[at], unicodedata.category(text[at])
    if category[0] in "LMN" or _IN_NUMBER.match(text, at):
        return character
    is_sign = (category in ("Sm", "Sc") and character not in "~|") or _SIGN.match(text, at)
    return f" {character} " if is_sign else " "


def _folded(words: list[str]) -> list[str]:
    return [word.casefold() for word in words]


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def join_words(words: list[str]) -> str:
    return _GAP_IN_UNSPACED.sub("", " ".join(words))

"""How far one answer is from another, in any mix of Chinese and spaced scripts."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest

from omni_ascend.speech.text_diff import UNSPACED, join_words, split_words

PASS_MARK = 0.01
# Punctuation that changes a number: its sign, its separators and its per cent.
_IN_NUMBER = re.compile(rf"(?<![^\W{UNSPACED}])[-.](?=\d)|(?<=\d)[-.,:/](?=\d)|(?<=\d)%")
_CONTEXT = 20


@dataclass(frozen=True)
class Distance:
    """Where the normalised texts part, and a little of each from just before there."""

    position: int
    reference: str
    answer: str


@dataclass(frozen=True)
class ErrorRates:
    cer: float
    wer: float
    first_difference: Distance | None


def words(text: str) -> list[str]:
    """Without case, width or punctuation, which do not make an answer wrong."""
    return split_words(_normalised(text))


def unspaced_characters(text: str) -> int:
    return len(re.findall(f"[{UNSPACED}]", text))


def contains(answer: str, expected: str) -> bool:
    return f" {' '.join(words(expected))} " in f" {' '.join(words(answer))} "


def error_rates(reference: str, answer: str) -> ErrorRates:
    """`reference` must have words. Characters are counted without spaces."""
    import jiwer

    wanted, got = words(reference), words(answer)
    return ErrorRates(
        float(jiwer.cer("".join(wanted), "".join(got))),
        float(jiwer.wer(" ".join(wanted), " ".join(got))),
        None if wanted == got else _first_difference(join_words(wanted), join_words(got)),
    )


def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
    kept = {match.start() for match in _IN_NUMBER.finditer(text)}
    return "".join(
        " " if unicodedata.category(character)[0] == "P" and index not in kept else character
        for index, character in enumerate(text)
    )


def _first_difference(reference: str, answer: str) -> Distance:
    pairs = enumerate(zip_longest(reference, answer))
    position = next(index for index, (wanted, got) in pairs if wanted != got)
    around = slice(max(0, position - _CONTEXT), position + _CONTEXT)
    return Distance(position, reference[around], answer[around])

"""How far one answer is from another, in any mix of Chinese and spaced scripts."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest

import jiwer

PASS_MARK = 0.01
# Han and kana are written without spaces, so each character counts as a word.
_UNSPACED = "\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
# Punctuation that changes a number: its sign, its separators and its per cent.
_IN_NUMBER = re.compile(rf"(?<![^\W{_UNSPACED}])[-.](?=\d)|(?<=\d)[-.,:/](?=\d)|(?<=\d)%")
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
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", _normalised(text)).split()


def unspaced_characters(text: str) -> int:
    return len(_UNSPACED_CHARACTER.findall(text))


def contains(answer: str, expected: str) -> bool:
    return f" {' '.join(words(expected))} " in f" {' '.join(words(answer))} "


def error_rates(reference: str, answer: str) -> ErrorRates:
    """`reference` must have words. Characters are counted without spaces."""
    wanted, got = words(reference), words(answer)
    return ErrorRates(
        float(jiwer.cer("".join(wanted), "".join(got))),
        float(jiwer.wer(" ".join(wanted), " ".join(got))),
        None if wanted == got else _first_difference(_joined(wanted), _joined(got)),
    )


def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
    kept = {match.start() for match in _IN_NUMBER.finditer(text)}
    return "".join(
        " " if unicodedata.category(character)[0] == "P" and index not in kept else character
        for index, character in enumerate(text)
    )


def _joined(parts: list[str]) -> str:
    return re.sub(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", " ".join(parts))


def _first_difference(reference: str, answer: str) -> Distance:
    pairs = enumerate(zip_longest(reference, answer))
    position = next(index for index, (wanted, got) in pairs if wanted != got)
    around = slice(max(0, position - _CONTEXT), position + _CONTEXT)
    return Distance(position, reference[around], answer[around])

"""Whether an answer is the expected one, for `check --cases` and `batch` alike."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from omni_ascend.speech.error_rates import PASS_MARK, contains, error_rates, words

MatchRule = Literal["contains", "exact", "cer"]
# A text, or some fields of a JSON object.
RightAnswer = str | Mapping[str, str]


class Edits(NamedTuple):
    """The characters to change in an answer, and those of the text that it should be."""

    wrong: int
    characters: int


@dataclass(frozen=True, slots=True)
class Expectation:
    """Any one of the `alternatives` is right. Case, width and punctuation never count."""

    alternatives: tuple[RightAnswer, ...]
    match: MatchRule = "contains"

    @property
    def written(self) -> RightAnswer | list[RightAnswer]:
        return self.alternatives[0] if len(self.alternatives) == 1 else list(self.alternatives)

    def is_met_by(self, answer: str) -> bool:
        return any(self._fits(answer, right) for right in self.alternatives)

    def edits(self, answer: str) -> Edits | None:
        """To the nearest of the texts."""
        found = [_edits(answer, right) for right in self.alternatives if isinstance(right, str)]
        return min(found, key=lambda edits: edits.wrong / edits.characters, default=None)

    def _fits(self, answer: str, right: RightAnswer) -> bool:
        if not isinstance(right, str):
            return _has_fields(answer, right)
        if self.match == "cer":
            return error_rates(right, answer).cer <= PASS_MARK
        return words(answer) == words(right) if self.match == "exact" else contains(answer, right)


def _edits(answer: str, right: str) -> Edits:
    characters = len("".join(words(right)))
    return Edits(round(error_rates(right, answer).cer * characters), characters)


def _has_fields(answer: str, fields: Mapping[str, str]) -> bool:
    """The object may stand in a fence or among words."""
    try:
        found = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(
            answer, answer.index("{")
        )[0]
    except (ValueError, RecursionError):
        return False
    return all(name in found and _is_same(found[name], fields[name]) for name in fields)


def _is_same(value: object, right: str) -> bool:
    said = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    try:
        return float(said) == float(right)
    except ValueError:
        return words(said) == words(right)

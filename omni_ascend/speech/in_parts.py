"""How input that does not fit is cut into parts, and what the model is asked about each."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from omni_ascend.protocol.prompt import body_positions
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Clip, Message, Notice, Part, Text, size_of
from omni_ascend.speech.sentences import CLAUSE_END, SENTENCE_END, SPACE

# A cautious estimate. A part that is refused all the same is halved.
_VOCABULARY = Vocabulary()
# The engine needs this much free between the inputs of a turn, and it is the reply's room too.
_REPLY_ROOM = 1024
_FRAME_TOKENS = 200
_LABEL_TOKENS = 32
_MOST_SECONDS = 300
_MOST_PLACES = 4
# From the worst place for a cut to the best. The end of a paragraph counts as a pause.
WORD, CLAUSE, LINE, SENTENCE, PAUSE, PAGE = range(1, 7)
_BREAKS = (
    (PAUSE, re.compile(r"\n[^\S\n]*\n\s*")),
    (SENTENCE, SENTENCE_END),
    (LINE, re.compile(r"\n")),
    (CLAUSE, CLAUSE_END),
    (WORD, SPACE),
)
_CHINESE = re.compile("[\u3400-\u9fff]")
# In English and in Chinese, since the model answers in the language that it is addressed in.
_ABOUT_A_PART = (
    "Above is one part of a longer input. Answer the request below from this part alone. Your "
    "answer will be combined with those for the other parts, so keep the names, figures and pages "
    "or times that matter. If this part has no bearing on the request, say only that.\nRequest: ",
    "以上是一份较长材料的一部分。请只根据这一部分回答下面的要求。你的回答将与其他部分的回答合并，"
    "所以请保留重要的名称、数字以及页码或时间。如果这一部分与要求无关，只需说明无关。\n要求：",
)
_ABOUT_ANSWERS = (
    "Above are answers to the request below, each from one part of a long input, in order. Merge "
    "them into one answer, which will be combined with others. Keep the names, figures and pages "
    "or times that matter, and pass over parts that have no bearing.\nRequest: ",
    "以上是针对下面的要求、按顺序从一份较长材料的各部分得到的回答。请把它们合并成一个回答，"
    "它还将与其他回答合并。请保留重要的名称、数字以及页码或时间，略去无关的部分。\n要求：",
)
_AT_LAST = (
    "Above are answers to the request below, each from one part of a long input, in order. From "
    "them, answer the request for the whole input. Pass over parts that have no bearing."
    "\nRequest: ",
    "以上是针对下面的要求、按顺序从一份较长材料的各部分得到的回答。请据此针对整份材料回答该要求，"
    "略去无关的部分。\n要求：",
)


class Place(NamedTuple):
    source: str
    unit: Literal["line", "page", "second"] | None = None
    start: float = 0
    end: float = 0

    def follows(self, other: "Place") -> bool:
        """Only pages can be chosen with gaps."""
        is_gap = self.unit == "page" and self.start > other.end + 1
        return self[:2] == other[:2] and other.start <= self.start and not is_gap

    def __str__(self) -> str:
        if self.unit == "second":
            start, end = (timedelta(seconds=round(time)) for time in (self.start, self.end))
            return f"{self.source}, {start}-{end}"
        if not self.unit:
            return self.source
        if self.start == self.end:
            return f"{self.source}, {self.unit} {self.start}"
        return f"{self.source}, {self.unit}s {self.start}-{self.end}"


@dataclass(frozen=True)
class Stretch:
    """The least that is kept together: a paragraph, a scan, the sound between two pauses."""

    parts: tuple[Part, ...]
    places: tuple[Place, ...]
    # Neighbours of one section, such as a page, stand under one label.
    section: Hashable
    # How good a cut after it is.
    seam: int = PAGE
    notices: tuple[Notice, ...] = ()
    # If they have been counted.
    tokens: int = 0


class Room(NamedTuple):
    """What a stretch takes, or what one part may."""

    tokens: int
    size: int
    seconds: float = _MOST_SECONDS

    @classmethod
    def beside(cls, words: str, context: int, message_bytes: int) -> "Room":
        tokens = context - _REPLY_ROOM - _FRAME_TOKENS - _VOCABULARY.estimate(words)
        return cls(tokens, message_bytes * 2 // 3)  # base64 adds a third

    @classmethod
    def of(cls, stretch: Stretch, *, is_labelled: bool) -> "Room":
        pieces = (part.text if isinstance(part, Text) else part for part in stretch.parts)
        tokens = stretch.tokens or body_positions(pieces, _VOCABULARY)
        seconds = sum(part.seconds for part in stretch.parts if isinstance(part, Clip))
        return cls(tokens + _LABEL_TOKENS * is_labelled, size_of(stretch.parts), seconds)

    @property
    def longest_answer(self) -> int:
        """Several must fit in a part, or the rounds would never end."""
        return min(_REPLY_ROOM, self.tokens // 4)

    def less(self, taken: "Room") -> "Room":
        return Room(
            self.tokens - taken.tokens, self.size - taken.size, self.seconds - taken.seconds
        )


def cut_text(text: str, most: int) -> Iterator[tuple[str, int]]:
    """Pieces of at most `most` characters, each with its seam. Joined, they are `text` again."""
    start = 0
    while len(text) - start > most:
        ends = (
            (max(found), seam)
            for seam, pattern in _BREAKS
            if (found := [match.end() for match in pattern.finditer(text, start, start + most)])
        )
        end, seam = next(ends, (start + most, 0))
        yield text[start:end], seam
        start = end
    yield text[start:], PAGE


def in_parts(stretches: Iterable[Stretch], room: Room, least: int = 1) -> Iterator[list[Stretch]]:
    """As many to a part as fit, and at `least` so many, cut at the best seam of its later half."""
    part: list[Stretch] = []
    taken: list[Room] = []
    left = room
    for stretch in stretches:
        taken.append(Room.of(stretch, is_labelled=not part or part[-1].section != stretch.section))
        part.append(stretch)
        left = left.less(taken[-1])
        while min(left) < 0 and len(part) > least:
            cut = _best_cut(part, max(least, len(part) // 2), len(part) - 1)
            yield part[:cut]
            part, taken, left = part[cut:], taken[cut:], room
            for each in taken:
                left = left.less(each)
    if part:
        yield part


def halves(part: Sequence[Stretch]) -> list[Sequence[Stretch]]:
    """Of two stretches or more."""
    cut = _best_cut(part, (len(part) + 2) // 3, len(part) * 2 // 3)
    return [part[:cut], part[cut:]]


def _best_cut(part: Sequence[Stretch], earliest: int, latest: int) -> int:
    return max(range(earliest, latest + 1), key=lambda cut: (part[cut - 1].seam, cut))


def places_of(part: Iterable[Stretch]) -> tuple[Place, ...]:
    """With neighbours joined."""
    places: list[Place] = []
    for place in (place for stretch in part for place in stretch.places):
        last = places[-1] if places else None
        if last and place.follows(last):
            places[-1] = last._replace(end=max(last.end, place.end))
        else:
            places.append(place)
    return tuple(places)


def describe(part: Iterable[Stretch]) -> str:
    places = places_of(part)
    if len(places) > _MOST_PLACES:
        return f"{places[0]} ... {places[-1]}"
    return "; ".join(map(str, places))


def question_about(
    part: Sequence[Stretch], question: str, *, has_answers: bool, is_whole: bool
) -> Message:
    """`has_answers` if the part holds the answers of the round before, not the input."""
    parts: list[Part] = []
    for _, stretches in groupby(part, key=lambda stretch: stretch.section):
        section = list(stretches)
        parts.append(Text("\n\n" * bool(parts) + f"[{describe(section)}]\n"))
        parts += (each for stretch in section for each in stretch.parts)
    if is_whole:
        framing = _AT_LAST if has_answers else ("", "")
    else:
        framing = _ABOUT_ANSWERS if has_answers else _ABOUT_A_PART
    parts.append(Text("\n\n" + framing[bool(_CHINESE.search(question))] + question))
    return Message("user", _with_texts_joined(parts))


def answer_as_stretch(part: Sequence[Stretch], text: str, tokens: int) -> Stretch:
    """For the next round."""
    return Stretch((Text(text),), places_of(part), object(), tokens=tokens)


def _with_texts_joined(parts: Iterable[Part]) -> tuple[Part, ...]:
    joined: list[Part] = []
    for part in parts:
        if joined and isinstance(part, Text) and isinstance(last := joined[-1], Text):
            joined[-1] = replace(last, text=last.text + part.text)
        else:
            joined.append(part)
    return tuple(joined)

"""Guess the template behind a sentence that reached us as plain text. No I/O.

Such are an older server's, a stored report's, a log's, click's and the system's. Our own messages
are phrases, which need no guessing (`filling.py`).
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from omni_ascend.translation.templates import (
    JOINTS,
    PLACEHOLDER,
    SENTENCE_END,
    fill,
    with_full_stop,
)

# These two noncharacters enclose a user's text during a search, where it is no leftover English.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
# This one stands for the spaces in a quotation, which makes it one word that nothing matches.
_GLUE = "\ufdd2"
_UNMARK = str.maketrans(_GLUE, " ", _OPEN + _CLOSE)
_QUOTATION = re.compile(r"""(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*\"""")
_FURTHER_CLAUSE = re.compile(r"[;:] |, [a-z]+ |^[^(]*\) ")
_QUOTED = re.compile(rf"{_OPEN}.*?{_CLOSE}|`[^`]*`")
_WORD_AFTER_WORD = re.compile(
    r"(?:(?<=[!-~] )(?<!, )|(?<=[，：；]))[a-z]{2,}(?![\w/=-]|\.\w)|, [a-z]+ |^(?:an?|the|not) "
)
_FILE_NAME = re.compile(r"[^:;]*\.\w{1,5}|/[^:;,]*")
_REST_OF_FILE_NAME = re.compile(r"[^/:;][^:;]*\w\.[A-Za-z]\w{1,4}\b")
_PREDICATE = re.compile(r"([a-z]+s|must|may|can|cannot)\b")
# A template with less text of its own, such as "{a} of {b}", also fits sentences of others.
_DISTINCTIVE_LENGTH = 12
_OPENING_LENGTH = 7
# A file's name can hold full stops, which look like the ends of sentences.
_MOST_STOPS_IN_NAME = 3
_MOST_SUBJECT_WORDS = 10
_MOST_JOINTS = 6
_LONGEST_LINE = 2000
_MOST_DEPTH = 12
_MOST_SEARCHES = 400


@dataclass(frozen=True)
class Template:
    literals: list[str]  # one more than there are names
    names: list[str]
    translation: str
    is_sentence: bool

    @cached_property
    def length(self) -> int:
        return sum(map(len, self.literals))

    @cached_property
    def is_anchored(self) -> bool:
        """Its opening words tell it apart, so it goes before a template of what it quotes."""
        return len(self.literals[0]) >= _OPENING_LENGTH or self.literals[0].endswith(": ")

    @cached_property
    def nested(self) -> set[str]:
        return {name for name, mark in PLACEHOLDER.findall(self.translation) if mark}

    def values_in(self, text: str) -> dict[str, str] | None:
        """One pass from left to right, so that no text can make it slow."""
        first, *middle, last = self.literals
        start, end = len(first), len(text) - len(last)
        if start > end or not text.startswith(first) or not text.endswith(last):
            return None
        values = []
        for literal in middle:
            if (found := text.find(literal, start, end)) < 0:
                return None
            values.append(text[start:found])
            start = found + len(literal)
        return dict(zip(self.names, [*values, text[start:end]], strict=True))


class Matcher:
    """A final full stop is no part of a message, since causes are quoted with and without it."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        self._messages = {_glued(english): text for english, text in messages.items()}
        self.exact = {
            english.removesuffix("."): text.removesuffix("。")
            for english, text in self._messages.items()
            if not PLACEHOLDER.search(english)
        }

    @cached_property
    def templates(self) -> list[Template]:
        """The most specific first."""
        found = []
        for english, text in self._messages.items():
            parts = PLACEHOLDER.split(english.removesuffix("."))
            if len(parts) > 1:
                ends = english.endswith(".")
                found.append(Template(parts[::3], parts[1::3], text.removesuffix("。"), ends))
        return sorted(found, key=lambda template: (not template.is_anchored, -template.length))

    def translate(self, text: str) -> str:
        search = _Search(self)
        lines = [search.line(line, depth=0) for line in _glued(text).split("\n")]
        return "\n".join(lines).translate(_UNMARK)

    def translate_value(self, name: str, value: str) -> str:
        """For a placeholder that is marked `!t`."""
        return _known_name(self, value) if name == "name" else self.translate(value)


class _Search:
    """The translation of one text, with a bound on the work."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._searches_left = _MOST_SEARCHES
        self._found: dict[str, str] = {}

    def line(self, line: str, depth: int) -> str:
        text = line.strip()
        if not text or len(text) > _LONGEST_LINE:
            return line
        pieces = SENTENCE_END.split(text)
        done, start = "", 0
        while start < len(pieces):
            translated, end = self._next_sentence(pieces, start, depth)
            done += translated
            if not translated.endswith(("。", "？")):
                done += "".join(pieces[end : end + 1])
            start = end + 1
        return line.replace(text, done, 1)

    def _next_sentence(self, pieces: list[str], start: int, depth: int) -> tuple[str, int]:
        """`pieces` are sentences and the spaces between them, in turn."""
        first = self._sentence(pieces[start], depth)
        for end in range(start + 3, len(pieces) + 1, 2)[:_MOST_STOPS_IN_NAME]:
            if _REST_OF_FILE_NAME.match(last := pieces[end - 1]):
                joined = "".join(pieces[start:end])
                is_one = first == pieces[start] or self._sentence(last, depth) == last
                if is_one and (translated := self._sentence(joined, depth)) != joined:
                    return translated, end
            if self._sentence(last, depth) != last:
                break
        return first, start + 1

    def _sentence(self, sentence: str, depth: int) -> str:
        """The reading that leaves the least English."""
        if sentence not in self._found:
            text = sentence.removesuffix(".")
            best, least = sentence, float("inf")
            for reading in self._readings(text, text != sentence, depth + 1):
                if (left := _english_in(reading)) < least:
                    best, least = reading if text == sentence else with_full_stop(reading), left
                if not least:
                    break
            self._found[sentence] = best
        return self._found[sentence]

    def _readings(self, text: str, ends: bool, depth: int) -> Iterator[str]:
        recased = text[:1].swapcase() + text[1:]
        if exact := self._matcher.exact.get(text) or self._matcher.exact.get(recased):
            yield exact
            return
        if " " not in text or depth > _MOST_DEPTH or self._searches_left <= 0:
            return
        self._searches_left -= 1
        for template in self._matcher.templates:
            values = template.values_in(text)
            if values is None and template.literals[0]:
                values = template.values_in(recased)
            if values is not None and (filled := self._filled(template, values, ends, depth)):
                yield filled
        yield from self._with_subject(text, depth)
        yield from self._in_parts(text, depth)

    def _filled(
        self, template: Template, values: dict[str, str], ends: bool, depth: int
    ) -> str | None:
        is_vague = template.length < _DISTINCTIVE_LENGTH
        opening = template.literals[0]
        is_open = not opening[:1].isupper() and not opening.endswith('"')
        if is_vague and not opening and template.is_sentence and not ends:
            return None
        if not values.get("count", "0")[:1].isdigit():
            return None
        self._divide_neighbours(template, values, depth)
        for name, value in values.items():
            if name in template.nested:
                values[name] = self._nested(name, value, depth)
            if is_vague and (is_open or name in template.nested) and is_prose(values[name]):
                return None
            is_one_thing = _FILE_NAME.fullmatch(value) or not _FURTHER_CLAUSE.search(value)
            if is_one_thing and values[name] == value and name not in template.nested - {"name"}:
                values[name] = f"{_OPEN}{value}{_CLOSE}"
        return fill(template.translation, values)

    def _divide_neighbours(self, template: Template, values: dict[str, str], depth: int) -> None:
        """In "{kind} {path}", the right space is the one that leaves the longest known message."""
        for names, between in zip(pairwise(template.names), template.literals[1:-1], strict=True):
            if between != " ":
                continue
            choices = _halves(" ".join(values[name] for name in names))
            for halves in sorted(choices, key=self._exactly_known_length, reverse=True):
                sides = dict(zip(names, halves, strict=True))
                nested = [sides[name] for name in names if name in template.nested]
                known = [self._sentence(half, depth) for half in nested]
                if known != nested and not any(map(_english_in, known)):
                    values |= sides
                    break

    def _exactly_known_length(self, texts: tuple[str, str]) -> int:
        return sum(len(text) for text in texts if text in self._matcher.exact)

    def _nested(self, name: str, value: str, depth: int) -> str:
        return _known_name(self._matcher, value) if name == "name" else self.line(value, depth)

    def _with_subject(self, text: str, depth: int) -> Iterator[str]:
        """A file, field or device, and then a message such as "is missing"."""
        for subject, rest in _halves(text):
            if _PREDICATE.match(rest) and (predicate := self._sentence(rest, depth)) != rest:
                named = self._sentence(subject, depth) if subject.endswith(")") else subject
                if not is_prose(named):
                    yield f"{named} {predicate}"

    def _in_parts(self, text: str, depth: int) -> Iterator[str]:
        """For what was joined from several messages, or follows a file's name and a colon."""
        for joint, chinese_joint in JOINTS.items():
            parts = text.split(joint, _MOST_JOINTS)
            for count in range(1, len(parts)):
                left, right = joint.join(parts[:count]), joint.join(parts[count:])
                is_name = joint == ": " and not is_prose(left)
                sides = [left if is_name else self.line(left, depth), self.line(right, depth)]
                if sides != [left, right]:
                    yield chinese_joint.join(sides)


def _known_name(matcher: Matcher, name: str) -> str:
    """Mostly a file's name, and at times our words for an input without one."""
    return matcher.exact.get(name, name) if " " in name else name


def _glued(text: str) -> str:
    return _QUOTATION.sub(lambda found: found[0].replace(" ", _GLUE), text)


def _english_in(text: str) -> int:
    return len(_WORD_AFTER_WORD.findall(_QUOTED.sub("X", text)))


def is_prose(text: str) -> bool:
    return _english_in(text) > 0 and not _FILE_NAME.fullmatch(text)


def _halves(text: str) -> Iterator[tuple[str, str]]:
    words = text.split(" ", _MOST_SUBJECT_WORDS)
    for count in range(1, len(words)):
        yield " ".join(words[:count]), " ".join(words[count:])

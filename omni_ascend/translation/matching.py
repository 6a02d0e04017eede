"""Find the template that made a sentence, and fill in its translation. No I/O.

In a translation, `{path}` is copied as it is, and `{cause!t}` is translated in its turn.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

PLACEHOLDER = re.compile(r"\{(\w+)(!t)?\}")
_SENTENCE_END = re.compile(r"(?<=[^\s.][.?])( +)")
_ENGLISH_WORDS = re.compile(r"[A-Za-z']+,?( [A-Za-z']+,?)+")
_PREDICATE = re.compile(r"([a-z]+s|must|may|can|cannot)\b")
_JOINTS = {": ": "：", "; ": "；", ", ": "，", " and ": "和", " or ": "或"}
# A template with less text of its own, such as "{a} of {b}", also fits sentences of others.
_DISTINCTIVE_LENGTH = 12
_OPENING_LENGTH = 7
# A file's name can hold full stops, which look like the ends of sentences.
_MOST_PIECES = 4
_MOST_SUBJECT_WORDS = 10
_LONGEST_LINE = 5000
_MOST_DEPTH = 8
_MOST_SEARCHES = 1000


def sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(line)[::2]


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


class Translator:
    """A final full stop is no part of a message, since causes are quoted with and without it."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        self._messages = messages
        self.exact = {
            english.removesuffix("."): text.removesuffix("。")
            for english, text in messages.items()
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
        return "\n".join(search.line(line, depth=0) for line in text.split("\n"))


class _Search:
    """The translation of one text, with a bound on the work."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._searches_left = _MOST_SEARCHES

    def line(self, line: str, depth: int) -> str:
        text = line.strip()
        if not text or len(text) > _LONGEST_LINE or depth > _MOST_DEPTH:
            return line
        pieces = _SENTENCE_END.split(text)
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
        found = None
        for end in range(start + 1, len(pieces) + 1, 2)[:_MOST_PIECES]:
            last = pieces[end - 1]
            if found and self.line(last, depth) != last:
                break
            if translated := self._whole("".join(pieces[start:end]), depth):
                found = translated, end
        return found or (self._in_parts(pieces[start], depth), start + 1)

    def _whole(self, sentence: str, depth: int) -> str | None:
        text = sentence.removesuffix(".")
        ends = text != sentence
        for spelling in (text, text[:1].swapcase() + text[1:]):
            if exact := self._translator.exact.get(spelling):
                return _with_full_stop(exact) if ends else exact
        translated = next(self._filled_templates(text, ends, depth), None)
        return _with_full_stop(translated) if translated and ends else translated

    def _filled_templates(self, text: str, ends: bool, depth: int) -> Iterator[str]:
        if " " not in text or self._searches_left <= 0:
            return
        self._searches_left -= 1
        recased = text[:1].swapcase() + text[1:]
        for template in self._translator.templates:
            values = template.values_in(text)
            if values is None and template.literals[0]:
                values = template.values_in(recased)
            if values is None:
                continue
            is_vague = template.length < _DISTINCTIVE_LENGTH and not template.literals[0]
            if is_vague and template.is_sentence and not ends:
                continue
            self._divide_neighbours(template, values, depth + 1)
            for name, nested in set(PLACEHOLDER.findall(template.translation)):
                if nested:
                    values[name] = self._nested(name, values[name], depth + 1)
            if not (is_vague and any(map(_ENGLISH_WORDS.fullmatch, values.values()))):
                yield _fill(template.translation, values)

    def _divide_neighbours(self, template: Template, values: dict[str, str], depth: int) -> None:
        """In "{kind} {path}", the right space is the one that leaves a known message."""
        for (left, right), between in zip(
            pairwise(template.names), template.literals[1:-1], strict=True
        ):
            if between != " " or depth > _MOST_DEPTH:
                continue
            for halves in _halves(f"{values[left]} {values[right]}"):
                sides = zip((left, right), halves, strict=True)
                if any(
                    f"{{{name}!t}}" in template.translation and self._whole(half, depth)
                    for name, half in sides
                ):
                    values[left], values[right] = halves
                    break

    def _nested(self, name: str, value: str, depth: int) -> str:
        if name != "name":
            return self.line(value, depth)
        # Mostly a file's name, and at times our words for an input without one.
        return self._translator.exact.get(value, value) if " " in value else value

    def _in_parts(self, sentence: str, depth: int) -> str:
        """For what was joined from several messages, or follows a file's name and a colon."""
        text = sentence.removesuffix(".")
        for joint, chinese_joint in _JOINTS.items():
            left, found, right = text.partition(joint)
            if not found or self._searches_left <= 0:
                continue
            is_name = joint == ": " and " " not in left
            parts = [left if is_name else self.line(left, depth + 1), self.line(right, depth + 1)]
            if parts != [left, right]:
                joined = chinese_joint.join(parts)
                return joined if text == sentence else _with_full_stop(joined)
        return self._with_subject(sentence, depth) or sentence

    def _with_subject(self, sentence: str, depth: int) -> str | None:
        """A file, field or device, and then a message such as "is missing"."""
        for subject, rest in _halves(sentence):
            if _ENGLISH_WORDS.fullmatch(subject):
                break
            if _PREDICATE.match(rest) and (translated := self._whole(rest, depth + 1)):
                return f"{self._whole(subject, depth + 1) or subject} {translated}"
        return None


def _halves(text: str) -> Iterator[tuple[str, str]]:
    words = text.split(" ", _MOST_SUBJECT_WORDS)
    for count in range(1, len(words)):
        yield " ".join(words[:count]), " ".join(words[count:])


def _fill(translation: str, values: dict[str, str]) -> str:
    """Chinese has a space beside Latin letters and digits, and none between its own words."""
    parts = PLACEHOLDER.split(translation)
    done = parts[0]
    for name, nested, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        value = values[name]
        if nested and _is_wide(value[:1]) and _is_wide(done[-2:-1]):
            done = done.removesuffix(" ")
        if nested and _is_wide(value[-1:]) and _is_wide(literal[1:2]):
            literal = literal.removeprefix(" ")
        done += value + literal
    return done


def _is_wide(character: str) -> bool:
    return character >= "\u3000"


def _with_full_stop(text: str) -> str:
    return text if text.endswith(("。", "？")) else text + "。"

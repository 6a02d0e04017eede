"""Look up the sentences of a phrase's template, and fill in its values. No I/O.

Only the template is divided into sentences, so nothing in a value can mislead. It is only ever a
key, since it may come from a server.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, groupby

from omni_ascend.phrases import Part, Phrase, joined
from omni_ascend.translation.matching import Matcher, is_prose
from omni_ascend.translation.templates import JOINTS, PLACEHOLDER, divided, fill, with_full_stop

_LETTER = re.compile("[A-Za-z]")
# This noncharacter stands for a brace of the template's own while it is divided.
_BRACE = "\ufdd3"
_MOST_CHOICES = 6

Shape = tuple[str, ...]  # the words around the placeholders


class Translator:
    def __init__(self, messages: Mapping[str, str]) -> None:
        self._messages = messages
        self.matcher = Matcher(messages)

    def translate(self, text: str) -> str:
        if not isinstance(text, Phrase):
            return self.matcher.translate(text)
        return _run_on([self._sentence(piece) for piece in _pieces(text.parts)])

    @cached_property
    def _entries(self) -> dict[Shape, list[tuple[list[str], str]]]:
        """The names and the translation of each entry. A final full stop is no part of either."""
        found: dict[Shape, list[tuple[list[str], str]]] = {}
        for english, text in self._messages.items():
            parts = PLACEHOLDER.split(english.removesuffix("."))
            found.setdefault(tuple(parts[::3]), []).append((parts[1::3], text.removesuffix("。")))
        return found

    def _sentence(self, parts: list[Part]) -> str:
        for reading in _readings(parts):
            pieces = _pieces(reading)
            worded = [piece for piece in pieces if not _only_joins(piece)]
            if worded and all(map(self._entry, worded)):
                return _run_on([self._filled(piece) or self._joined(piece) for piece in pieces])
        if _only_joins(parts):
            return self._joined(parts)
        # Words that the catalogue lacks, such as a newer server's, may still hold some that it has.
        return self.matcher.translate(Phrase.of(parts))

    def _entry(self, parts: list[Part]) -> tuple[list[str], str] | None:
        words = [""]
        for part in parts:
            words[-1:] = [words[-1] + part] if isinstance(part, str) else [words[-1], ""]
        words[-1] = words[-1].removesuffix(".")
        names = [part[0] for part in parts if not isinstance(part, str)]
        entries = self._entries.get(tuple(words), [])
        return max(entries, key=lambda entry: entry[0] == names, default=None)

    def _filled(self, parts: list[Part]) -> str | None:
        if not (entry := self._entry(parts)):
            return None
        names, translation = entry
        nested = {name for name, mark in PLACEHOLDER.findall(translation) if mark}
        texts = [part[1] for part in parts if not isinstance(part, str)]
        values = dict(zip(names, texts, strict=True))
        for name, value in values.items():
            if isinstance(value, Phrase):
                values[name] = self.translate(value)
            elif name in nested:
                values[name] = self.matcher.translate_value(name, value)
        done = fill(translation, values)
        ends = isinstance(parts[-1], str) and parts[-1].endswith(".")
        return with_full_stop(done) if ends else done

    def _joined(self, parts: list[Part]) -> str:
        texts = [part if isinstance(part, str) else self._item(part[1]) for part in parts]
        if "".join(texts) == Phrase.of(parts):
            return "".join(texts)
        marks = JOINTS | {".": "。"}
        pairs = zip(parts, texts, strict=True)
        return _run_on([marks.get(text, text) if part == text else text for part, text in pairs])

    def _item(self, text: str) -> str:
        """Among joined texts, a plain one is a message only if it reads as one."""
        is_message = isinstance(text, Phrase) or is_prose(text) or text.endswith(".")
        return self.translate(text) if is_message else text


def _pieces(parts: Sequence[Part]) -> list[list[Part]]:
    """Each sentence, and each stretch between two."""
    template = "".join(
        part.replace("{", _BRACE) if isinstance(part, str) else f"{{{number}}}"
        for number, part in enumerate(parts)
    )
    pieces = []
    for piece in filter(None, divided(template)):
        found = enumerate(re.split(r"\{(\d+)\}", piece))
        pieces.append(
            [
                parts[int(each)] if at % 2 else each.replace(_BRACE, "{")
                for at, each in found
                if each
            ]
        )
    return pieces


def _readings(parts: list[Part]) -> Iterator[list[Part]]:
    """The catalogue has whole sentences: "It stops{when}." is there once for each `when`."""
    yield parts
    choices = [
        number
        for number, part in enumerate(parts)
        if not isinstance(part, str) and (isinstance(part[1], Phrase) or _is_wording(part[1]))
    ]
    readings = [parts]
    for count in range(1, len(choices) + 1 if len(choices) <= _MOST_CHOICES else 0):
        for chosen in combinations(choices, count):
            readings.append(_spelled_out(parts, chosen))
            yield readings[-1]
    yield from map(_with_neighbours_merged, readings)


def _is_wording(text: str) -> bool:
    return text.isascii() and not any(map(str.isdigit, text[:1]))


def _spelled_out(parts: list[Part], chosen: Sequence[int]) -> list[Part]:
    done: list[Part] = []
    for number, part in enumerate(parts):
        if number not in chosen:
            done.append(part)
        else:
            done += part[1].parts if isinstance(part[1], Phrase) else filter(None, [part[1]])
    return done


def _with_neighbours_merged(parts: list[Part]) -> list[Part]:
    """The catalogue has one placeholder for several that touch."""
    done: list[Part] = []
    for is_words, group in groupby(parts, key=lambda part: isinstance(part, str)):
        run = list(group)
        done += run if is_words else [(run[0][0], joined("", (part[1] for part in run)))]
    return done


def _only_joins(parts: list[Part]) -> bool:
    words = (part for part in parts if isinstance(part, str))
    return all(each in JOINTS or not _LETTER.search(each) for each in words)


def _run_on(texts: list[str]) -> str:
    """No space follows a Chinese full stop, nor a second stop."""
    done = ""
    for text in texts:
        if done.endswith(("。", "？")):
            text = text.lstrip(" ").removeprefix("。")
        done += text
    return done

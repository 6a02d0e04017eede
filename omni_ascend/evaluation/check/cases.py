"""A user's own cases: JSON Lines, as people type them."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from omni_ascend.client.chat.inputs import Audio, Image, Input, Video, to_parts
from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check.error_rates import words
from omni_ascend.evaluation.check.probes import Case, question
from omni_ascend.support.text_files import read_text

_DEFAULT_TOKENS = 256
_FIELDS = {
    "name": ("name", "id"),
    "prompt": ("prompt", "text", "question"),
    "system": ("system", "systemprompt"),
    "audio": ("audio", "audios"),
    "image": ("image", "images"),
    "video": ("video", "videos"),
    "expected": ("expected", "expect", "answer"),
    "max_tokens": ("maxtokens",),
}
_FIELD_BY_SPELLING = {spelling: name for name, known in _FIELDS.items() for spelling in known}
# Comments, Markdown fences, and what is left when the cases are written as one JSON array.
_BETWEEN_CASES = re.compile(r"(?:[\s,\[\]\ufeff\x1a]|(?:#|//|```).*)*")
_FORM = 'Write one case a line, such as {"prompt": "2 + 2?", "expected": "4"}.'


def read_cases(path: Path, *, need_expected: bool, warn: Callable[[str], None]) -> list[Case]:
    """Media is read now, so that a bad file is named before any question is asked."""
    cases, ignored = [], set()
    for line, record in _records(path):
        try:
            fields, others = _fields(record)
            cases.append(_case(fields, f"line {line}", path.parent, need_expected))
        except (ValueError, OmniError) as error:
            raise OmniError(f"{path}, line {line}: {error}") from error
        ignored |= others
    if not cases:
        raise OmniError(f"{path} has no cases.", _FORM)
    if ignored:
        warn(f"These fields of {path} are not used: {', '.join(sorted(ignored))}.")
    return cases


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    # Numbers stay as they were typed, and pairs keep repeated keys visible.
    decoder = json.JSONDecoder(
        object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str, strict=False
    )
    text, end, line, counted = read_text(path), 0, 1, 0
    while (gap := _BETWEEN_CASES.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            problem = getattr(error, "msg", "it is nested too deeply")
            raise OmniError(
                f"{path}, line {line}: this is not valid JSON ({problem}).",
                f"{_FORM} Use straight double quotes, and / in paths.",
            ) from None
        yield line, record


def _fields(record: Any) -> tuple[dict[str, Any], set[str]]:
    if not isinstance(record, tuple):
        raise ValueError(f"a case must be an object. {_FORM}")
    fields: dict[str, Any] = {}
    others = set()
    for key, value in record:
        spelling = re.sub(r"[\s_-]", "", key).lower()
        if not (name := _FIELD_BY_SPELLING.get(spelling)):
            for close in difflib.get_close_matches(spelling, _FIELD_BY_SPELLING, 1, 0.65):
                raise ValueError(f"{key} is not a field. Did you mean {_FIELD_BY_SPELLING[close]}?")
            others.add(key)
        elif value not in (None, "") and fields.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice.")
    return fields, others


def _case(fields: dict[str, Any], place: str, folder: Path, need_expected: bool) -> Case:
    def text(name: str) -> str:
        return _text(name, fields.get(name, ""))

    def paths(name: str) -> list[Path]:
        listed = fields.get(name, [])
        written = (_text(name, each) for each in (listed if isinstance(listed, list) else [listed]))
        return [folder / Path(each.replace("\\", "/")).expanduser() for each in written]

    media: list[Input] = [*map(Image, paths("image")), *map(Video, paths("video"))]
    parts = to_parts([text("prompt"), *media, *map(Audio, paths("audio"))])
    if not parts:
        raise ValueError(f"the case has no prompt and no media. {_FORM}")
    expected = text("expected") or None
    if expected and not words(expected):
        raise ValueError("expected holds only punctuation, which is not compared.")
    if need_expected and not expected:
        raise ValueError("the case has no expected answer. Add one, or compare with --against.")
    limit = (text("max_tokens") or str(_DEFAULT_TOKENS)).removesuffix(".0")
    if not limit.isdecimal() or not int(limit):
        raise ValueError(f"max_tokens is {limit}, not a whole number from 1 up.")
    turn = replace(question(*parts, max_tokens=int(limit)), system=text("system"))
    return Case(text("name") or place, turn, expected)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text in double quotes.")
    if re.search("[\ud800-\udfff]", value):
        raise ValueError(f"{name} holds half of a surrogate pair, which is not text.")
    return value.strip()

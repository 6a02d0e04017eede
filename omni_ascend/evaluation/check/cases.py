"""A user's own cases: JSON Lines, as people type them."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from omni_ascend.client.chat.inputs import Audio, Image, Input, Video, to_parts
from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check.error_rates import words
from omni_ascend.evaluation.check.probes import Case, question
from omni_ascend.phrases import phrase
from omni_ascend.support.text_files import STRUCTURED, read_text
from omni_ascend.support.validation import validate

_Paths = Annotated[list[str], BeforeValidator(lambda each: each if type(each) is list else [each])]


class _WrittenCase(BaseModel, str_strip_whitespace=True):
    name: str = ""
    prompt: str = ""
    system: str = ""
    audio: _Paths = []
    image: _Paths = []
    video: _Paths = []
    expected: str = ""
    max_tokens: Annotated[int, BeforeValidator(str)] = Field(256, ge=1)  # or `true` would be 1


_FIELD_BY_SPELLING = {
    **{name.replace("_", ""): name for name in _WrittenCase.model_fields},
    "id": "name",
    "text": "prompt",
    "question": "prompt",
    "systemprompt": "system",
    "audios": "audio",
    "images": "image",
    "videos": "video",
    "expect": "expected",
    "answer": "expected",
}
# Comments, Markdown fences, and what is left when the cases are written as one JSON array.
_BETWEEN_CASES = re.compile(r"(?:[\s,\[\]\ufeff\x1a]|(?:#|//|```).*)*")
_FORM = 'Write one case a line, such as {"prompt": "2 + 2?", "expected": "4"}.'


def read_cases(path: Path, *, need_expected: bool, warn: Callable[[str], None]) -> list[Case]:
    """Media is read now, so that a bad file is named before any question is asked."""
    cases, ignored = [], set()
    for line, record in _records(path):
        try:
            fields, others = _fields(record)
            cases.append(
                _case(fields, phrase("line {line}", line=line), path.parent, need_expected)
            )
        except (ValueError, OmniError) as error:
            raise OmniError(
                phrase("{path}, line {line}: {error}", path=path, line=line, error=error)
            ) from error
        ignored |= others
    if not cases:
        raise OmniError(phrase("{path} has no cases.", path=path), _FORM)
    if ignored:
        warn(
            phrase(
                "These fields of {path} are not used: {ignored}.",
                path=path,
                ignored=", ".join(sorted(ignored)),
            )
        )
    return cases


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    # Numbers stay as they were typed, and pairs keep repeated keys visible.
    decoder = json.JSONDecoder(
        object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str, strict=False
    )
    text, end, line, counted = read_text(path, STRUCTURED), 0, 1, 0
    while (gap := _BETWEEN_CASES.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            problem = getattr(error, "msg", "it is nested too deeply")
            raise OmniError(
                phrase(
                    "{path}, line {line}: this is not valid JSON ({problem}).",
                    path=path,
                    line=line,
                    problem=problem,
                ),
                phrase("{form} Use straight double quotes, and / in paths.", form=_FORM),
            ) from None
        yield line, record


def _fields(record: Any) -> tuple[_WrittenCase, set[str]]:
    if not isinstance(record, tuple):
        raise ValueError(f"a case must be an object. {_FORM}")
    fields: dict[str, Any] = {}
    others = set()
    for key, value in record:
        spelling = re.sub(r"[\s_-]", "", key).lower()
        if not (name := _FIELD_BY_SPELLING.get(spelling)):
            for close in difflib.get_close_matches(spelling, _FIELD_BY_SPELLING, 1, 0.65):
                raise ValueError(
                    phrase(
                        "{key} is not a field. Did you mean {field_by_spelling}?",
                        key=key,
                        field_by_spelling=_FIELD_BY_SPELLING[close],
                    )
                )
            others.add(key)
        elif value not in (None, "") and fields.setdefault(name, value) != value:
            raise ValueError(phrase("{name} is given twice.", name=name))
    return validate(_WrittenCase, fields), others


def _case(case: _WrittenCase, place: str, folder: Path, need_expected: bool) -> Case:
    def paths(written: list[str]) -> list[Path]:
        return [folder / Path(each.replace("\\", "/")).expanduser() for each in written]

    media: list[Input] = [*map(Image, paths(case.image)), *map(Video, paths(case.video))]
    parts = to_parts([case.prompt, *media, *map(Audio, paths(case.audio))])
    if not parts:
        raise ValueError(f"the case has no prompt and no media. {_FORM}")
    if case.expected and not words(case.expected):
        raise ValueError("expected holds only punctuation, which is not compared.")
    if need_expected and not case.expected:
        raise ValueError("the case has no expected answer. Add one, or compare with --against.")
    turn = replace(question(*parts, max_tokens=case.max_tokens), system=case.system)
    return Case(case.name or place, turn, case.expected or None)

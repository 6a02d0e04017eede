"""A user's own cases, for `batch` and `check`: JSON Lines, as people type them."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PlainValidator, StrictBool

from omni_ascend.client.chat.file_kinds import kind_by_ending, medium_in
from omni_ascend.client.chat.inputs import Audio, Document, Image, Input, Video
from omni_ascend.errors import MediaError, OmniError, RefusedError
from omni_ascend.media.sources import can_peek, checked
from omni_ascend.phrases import joined, phrase
from omni_ascend.speech.error_rates import words
from omni_ascend.speech.expectations import Expectation, MatchRule, RightAnswer
from omni_ascend.support.text_files import STRUCTURED, read_text
from omni_ascend.support.validation import validate

_PROBLEMS_SHOWN = 20
_MOST_BYTES = 256 * 2**20
# In the order that a case gives them to the model.
_INPUTS: dict[str, Callable[[Path], Input]] = {
    "file": Document,
    "image": Image,
    "video": Video,
    "audio": Audio,
}


def _listed(value: object) -> list[object]:
    return value if type(value) is list else [value]


def _path_text(value: object) -> str:
    """pydantic takes only Unicode for text, which a file's name need not be."""
    if not isinstance(value, str):
        raise ValueError("must be text in double quotes")
    return value


_Paths = Annotated[list[Annotated[str, PlainValidator(_path_text)]], BeforeValidator(_listed)]


class _WrittenCase(BaseModel, str_strip_whitespace=True):
    name: str = ""
    prompt: str = ""
    system: str = ""
    audio: _Paths = []
    image: _Paths = []
    video: _Paths = []
    file: _Paths = []
    expected: Annotated[list[Any], BeforeValidator(_listed)] = []
    match: MatchRule = "contains"
    exact: StrictBool | None = None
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
    "files": "file",
    "expect": "expected",
    "answer": "expected",
}
# A field that is nearly one of these is taken for a slip. "title" and "batch" are no slips.
_OFTEN_MISSPELT = _FIELD_BY_SPELLING.keys() - {"file", "files", "match", "exact"}
# Comments, Markdown fences, and what is left when the cases are written as one JSON array.
_BETWEEN_CASES = re.compile(r"(?:[\s,\[\]\ufeff\x1a]|(?:#|//|```).*)*")
_FORM = 'Write one case a line, such as {"prompt": "2 + 2?", "expected": "4"}.'
# Numbers stay as they were typed, and pairs keep repeated keys visible.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str, strict=False
)


@dataclass(frozen=True)
class UserCase:
    """Its files are there, but have not been read."""

    name: str
    prompt: str
    system: str
    # Each with the field that named it.
    files: tuple[tuple[str, Path], ...]
    expected: Expectation | None
    max_tokens: int

    def inputs(self) -> list[Input]:
        return [self.prompt, *(_input(field, path) for field, path in self.files)]


class Cases:
    """Parsed anew at each pass, so that many cases take no more memory than their text.

    `defaults` are fields for the cases that do not have them.
    """

    def __init__(
        self,
        source: str | PathLike[str] | Iterable[Mapping[str, Any]],
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self._defaults = {
            name: value for name, value in (defaults or {}).items() if value is not None
        }
        validate(_WrittenCase, self._defaults)
        self._unused: set[str] = set()
        self._path = Path(source) if isinstance(source, str | PathLike) else None
        self._name = str(self._path or "The batch")
        if isinstance(source, str | PathLike):
            self._text = _read(Path(source))
        else:
            self._text = "\n".join(json.dumps(case, default=_as_text) for case in source)

    def __iter__(self) -> Iterator[UserCase]:
        """Of cases that have been checked."""
        return (self._case(line, record) for line, record in self._records())

    def check(self, warn: Callable[[str], None], further: Callable[[UserCase], object]) -> int:
        """Counts the cases, or names the bad ones: also those for which `further` raises."""
        count, problems = 0, []
        for line, record in self._records():
            count += 1
            try:
                case = self._case(line, record)
                for _, path in case.files:
                    _check_file(path)
                further(case)
            except (ValueError, OmniError) as error:
                problems.append(self._placed(line, error))
                if len(problems) == _PROBLEMS_SHOWN:
                    problems.append("The rest has not been checked.")
                    break
        if problems:
            raise RefusedError(joined("\n", problems))
        if not count:
            raise RefusedError(phrase("{path} has no cases.", path=self._name), _FORM)
        if self._unused:
            warn(
                phrase(
                    "These fields of {path} are not used: {ignored}.",
                    path=self._name,
                    ignored=", ".join(sorted(self._unused)),
                )
            )
        return count

    def _placed(self, line: int, error: Exception) -> str:
        if self._path:
            return phrase("{path}, line {line}: {error}", path=self._path, line=line, error=error)
        return phrase("Case {number}: {error}", number=line, error=error)

    def _records(self) -> Iterator[tuple[int, Any]]:
        text, end, line, counted = self._text, 0, 1, 0
        while (gap := _BETWEEN_CASES.match(text, end)) and (start := gap.end()) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            try:
                record, end = _DECODER.raw_decode(text, start)
            except (json.JSONDecodeError, RecursionError) as error:
                problem = getattr(error, "msg", "it is nested too deeply")
                raise RefusedError(
                    phrase(
                        "{path}, line {line}: this is not valid JSON ({problem}).",
                        path=self._name,
                        line=line,
                        problem=problem,
                    ),
                    phrase("{form} Use straight double quotes, and / in paths.", form=_FORM),
                ) from None
            yield line, record

    def _case(self, line: int, record: object) -> UserCase:
        case: _WrittenCase = validate(_WrittenCase, self._defaults | self._fields(record))
        files = tuple(
            (field, self._located(written)) for field in _INPUTS for written in getattr(case, field)
        )
        if not case.prompt and not files:
            raise ValueError(phrase("the case has no prompt and no media. {form}", form=_FORM))
        match: MatchRule = case.match
        if case.exact is not None:
            match = "exact" if case.exact else "contains"
        alternatives = tuple(map(_right_answer, case.expected))
        expected = Expectation(alternatives, match) if alternatives else None
        name = case.name or phrase("line {line}", line=line)
        return UserCase(name, case.prompt, case.system, files, expected, case.max_tokens)

    def _located(self, written: str) -> Path:
        if not self._path:
            return Path(written)
        return self._path.parent / Path(written.strip().replace("\\", "/")).expanduser()

    def _fields(self, record: object) -> dict[str, Any]:
        if not isinstance(record, tuple):
            raise ValueError(phrase("a case must be an object. {form}", form=_FORM))
        fields: dict[str, Any] = {}
        for key, value in record:
            spelling = re.sub(r"[\s_-]", "", key).lower()
            if not (name := _FIELD_BY_SPELLING.get(spelling)):
                self._pass_over(key, spelling)
            elif value not in (None, "") and fields.setdefault(name, value) != value:
                raise ValueError(phrase("{name} is given twice.", name=name))
        return fields

    def _pass_over(self, key: str, spelling: str) -> None:
        if key in self._unused:
            return
        for close in difflib.get_close_matches(spelling, _OFTEN_MISSPELT, 1, 0.65):
            raise ValueError(
                phrase(
                    "{key} is not a field. Did you mean {field}?",
                    key=key,
                    field=_FIELD_BY_SPELLING[close],
                )
            )
        self._unused.add(key)


def _read(path: Path) -> str:
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise MediaError(
            phrase("{path} is larger than {limit} MiB.", path=path, limit=_MOST_BYTES >> 20),
            "Split it into several files.",
        )
    return read_text(path, STRUCTURED)


def _as_text(value: object) -> object:
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise RefusedError(
        phrase("A case cannot hold a {kind}.", kind=type(value).__name__),
        "Give texts, numbers and paths.",
    )


def _right_answer(written: object) -> RightAnswer:
    if isinstance(written, tuple) and written:
        return {name: _scalar(value) for name, value in written}
    if not words(text := _scalar(written).strip()):
        raise ValueError("expected holds only punctuation, which is not compared.")
    return text


def _scalar(value: object) -> str:
    if isinstance(value, list | tuple):
        raise ValueError("expected must be a text, an object of plain values, or a list of those.")
    return value if isinstance(value, str) else json.dumps(value)


def _check_file(path: Path) -> None:
    if not can_peek(path):
        raise MediaError(phrase("{name} is a pipe, not a file.", name=path), "Name a file.")
    checked(path, None).open().close()


def _input(field: str, path: Path) -> Input:
    if field == "file":
        field = medium_in(str(path)) or kind_by_ending(path.name) or field
    return _INPUTS[field](path)

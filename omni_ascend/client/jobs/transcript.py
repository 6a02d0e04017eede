"""What was said in a recording, and the formats that it is written in."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from omni_ascend.errors import MediaError, UsageError
from omni_ascend.phrases import phrase, warn_program
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.speaker_turns import LONGEST_NAME
from omni_ascend.speech.subtitles import Segment, join_text, to_srt, to_vtt
from omni_ascend.support import files
from omni_ascend.support.text_files import STRUCTURED, read_text
from omni_ascend.support.validation import FieldError, Unicode, validate

EXTENSIONS = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}
_ALSO_TEXT = ("", ".text", ".md", ".log")
_JSON_FORMAT = 1
# Of a saved transcript. An hour takes about 0.2 MiB.
_MOST_MIB, _LONGEST_TEXT = 64, 20_000
_Time = Annotated[float, Field(ge=0, le=10**7)]


@dataclass(frozen=True)
class Transcript:
    # One for each piece in which something was said.
    segments: tuple[Segment, ...]
    seconds: float
    # About the file, and about each stretch that was cut by the token limit or left out.
    warnings: tuple[str, ...] = ()
    # The length of the pieces that were left out, because the model gave no usable text.
    missing_seconds: float = 0
    # The start and end of each stretch of speech, by which subtitles are timed.
    speech: tuple[tuple[float, float], ...] = field(default=(), repr=False, compare=False)

    @property
    def text(self) -> str:
        return join_text(self.segments)

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": _JSON_FORMAT,
            "text": self.text,
            "seconds": round(self.seconds, 3),
            "segments": [
                {"start": round(one.start, 3), "end": round(one.end, 3), "text": one.text}
                | ({"speaker": one.speaker} if one.speaker else {})
                for one in self.segments
            ],
            "warnings": list(self.warnings),
            "missing_seconds": round(float(self.missing_seconds), 3),
            "speech": [list(span) for span in self.speech],
        }

    def render(self, format: str = "text") -> str:
        match format:
            case "text":
                return "".join(f"{one.label}{one.text}\n" for one in self.segments)
            case "json":
                return json.dumps(self.as_dict(), ensure_ascii=False, indent=2) + "\n"
            case "srt":
                return to_srt(to_cues(self.segments, self.speech))
            case "vtt":
                return to_vtt(to_cues(self.segments, self.speech))
        raise UsageError(
            phrase("There is no format {format!r}.", format=format),
            phrase("Use one of {extensions}.", extensions=", ".join(EXTENSIONS)),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the extension names, or else text, with a warning."""
        if not (format := format_of(Path(path))):
            warn_program(phrase("{path} gets plain text, whatever its ending.", path=path))
        files.write_text(Path(path), self.render(format or "text"))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read one that was saved as JSON, and perhaps edited since."""
        saved = _read(Path(path))
        segments = tuple(
            Segment(one.start, one.end, one.text, one.speaker) for one in saved.segments
        )
        seconds = max([saved.seconds, *(one.end for one in segments)])
        speech = tuple(sorted(span for span in saved.speech if span[0] < span[1]))
        return cls(segments, seconds, saved.warnings, saved.missing_seconds, speech)


def format_of(path: Path) -> str | None:
    if (ending := path.suffix.lower()) in _ALSO_TEXT:
        return "text"
    return next((name for name, end in EXTENSIONS.items() if end == ending), None)


@dataclass(frozen=True)
class _SavedSegment:
    start: _Time
    end: _Time
    text: Annotated[str, Field(max_length=_LONGEST_TEXT)]
    speaker: Annotated[str, Field(max_length=LONGEST_NAME)] | None = None

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError("ends before it starts")


@dataclass(frozen=True)
class _SavedTranscript:
    """Only `segments` is needed, so OpenAI's verbose_json and diarized_json open too."""

    segments: tuple[_SavedSegment, ...]
    seconds: _Time = 0
    warnings: tuple[Unicode, ...] = ()
    missing_seconds: _Time = 0
    speech: tuple[tuple[_Time, _Time], ...] = ()


def _read(path: Path) -> _SavedTranscript:
    if path.is_file() and path.stat().st_size > _MOST_MIB * 2**20:
        raise MediaError(
            phrase(
                "{path} is over {most} MiB, too large for a transcript.", path=path, most=_MOST_MIB
            )
        )
    try:
        record = json.loads(read_text(path, STRUCTURED))
        if isinstance(record, dict) and isinstance(version := record.get("version"), int):
            files.check_version(path, version, _JSON_FORMAT, "transcript")
        saved: _SavedTranscript = validate(_SavedTranscript, record, "transcript")
    except (ValueError, RecursionError, FieldError) as error:
        raise MediaError(
            phrase("{path} is not a saved transcript: {error}", path=path, error=error),
            "Give a file that `transcribe` wrote as JSON.",
        ) from error
    return saved

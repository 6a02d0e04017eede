"""What was said in a recording, and the formats that it is written in."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.subtitles import Segment, join_text, to_srt, to_vtt
from omni_ascend.support import files

EXTENSIONS = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}
_JSON_FORMAT = 1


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
                for one in self.segments
            ],
            "warnings": list(self.warnings),
            "missing_seconds": round(self.missing_seconds, 3),
        }

    def render(self, format: str = "text") -> str:
        match format:
            case "text":
                return "".join(f"{segment.text}\n" for segment in self.segments)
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
        """Write the format that the extension names, or else text."""
        files.write_text(Path(path), self.render(format_of(Path(path))))


def format_of(path: Path) -> str:
    return next((name for name, end in EXTENSIONS.items() if end == path.suffix.lower()), "text")

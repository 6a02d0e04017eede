"""What a batch gives for each case, and the file of them, which is also the batch's journal."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from omni_ascend.client.chat.replies import Usage
from omni_ascend.client.jobs.journal import Entry, append_entry, entry_line, read_entries
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.turn import Notice
from omni_ascend.speech.expectations import Edits
from omni_ascend.support import files

_LINE_START = b'{"name": '


@dataclass(frozen=True)
class CaseResult:
    """The answer to one case of a batch, or its `error`."""

    name: str
    text: str = ""
    finish_reason: Literal["stop", "length"] | None = None
    warnings: tuple[Notice, ...] = ()
    usage: Usage | None = None
    error: OmniError | None = None
    # With a schema, the text as a value.
    json: Any = None
    # None, both, for a case that expects nothing.
    expected: Any = None
    correct: bool | None = None
    # For a case with sound, or whose `match` is "cer".
    edits: Edits | None = field(default=None, repr=False)
    # It was answered in an earlier run.
    resumed: bool = False

    @property
    def cer(self) -> float | None:
        return self.edits.wrong / self.edits.characters if self.edits else None

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "name": self.name,
            "text": self.text,
            "finish_reason": self.finish_reason,
            "warnings": wire.write_notices(self.warnings),
            "usage": self.usage and asdict(self.usage),
        }
        further = {
            "error": self.error and {"reason": self.error.reason, "message": str(self.error)},
            "json": self.json,
            "expected": self.expected,
            "correct": self.correct,
            "cer": None if self.cer is None else round(self.cer, 4),
        }
        return fields | {name: value for name, value in further.items() if value is not None}

    @classmethod
    def _from_entry(cls, entry: Entry) -> Self | None:
        """Not yet judged. None for a failure, and for a line that is damaged."""
        with suppress(KeyError, TypeError):
            if "error" not in entry and isinstance(entry["text"], str):
                return cls(
                    entry["name"],
                    entry["text"],
                    entry["finish_reason"],
                    wire.read_notices(entry),
                    entry["usage"] and Usage(**files.known_fields(Usage, entry["usage"])),
                    json=entry.get("json"),
                    resumed=True,
                )
        return None


class ResultsFile:
    """Unlike a `Journal`, it is the user's: a failure to write it ends the job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()

    def add(self, key: str, result: CaseResult) -> None:
        with self._lock:
            try:
                append_entry(self.path, key, result.as_dict())
            except OSError as error:
                raise OmniError(
                    phrase(
                        "Cannot write {path}: {strerror}.", path=self.path, strerror=error.strerror
                    ),
                    "Once it can be written, the same command goes on from here.",
                ) from error

    def answers(self) -> Iterator[tuple[Entry, CaseResult | None]]:
        for entry in filter(None, read_entries(self.path)):
            yield entry, CaseResult._from_entry(entry)

    def rewrite(self, revise: Callable[[Entry, CaseResult | None], Entry | None]) -> None:
        """Put what `revise` gives in the place of each line, and drop one that is torn."""
        strangers = sum(entry is None for entry in read_entries(self.path))
        if strangers > self._ends_torn():
            raise UsageError(
                phrase("{path} holds something other than a batch's results.", path=self.path),
                "Name another file, or remove this one.",
            )
        mode = self.path.stat().st_mode
        with (
            files.replacing(self.path.resolve()) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        ):
            draft.chmod(mode)
            for entry, result in self.answers():
                if revised := revise(entry, result):
                    file.write(entry_line(entry["key"], revised))

    def _ends_torn(self) -> bool:
        last = b""
        with self.path.open("rb") as file:
            for last in file:  # noqa: B007
                pass
        with suppress(ValueError, RecursionError):
            json.loads(last)
            return False
        return not last.endswith(b"\n") and _LINE_START.startswith(last[: len(_LINE_START)])

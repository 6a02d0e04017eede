"""The pieces of a recording that are done, kept so that an interrupted run can go on."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, MAX_CLIP_SAMPLES
from omni_ascend.speech.sentences import pronounceable
from omni_ascend.speech.subtitles import Segment
from omni_ascend.support import files

_FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600


class Journal:
    """Only ever saves work: one that is damaged or cannot be written fails nothing.

    Pieces are known by their times, so they count however the recording is cut now.
    """

    def __init__(self, path: Path | None, warn: Callable[[str], None]) -> None:
        stored: dict[str, Any] = {}
        try:
            if path:
                stored = files.read_record_if_any(path, _FORMAT, "transcription journal")
        except files.NewerFormatError:
            warn(
                phrase(
                    "{path} is from a newer release and is left alone; this run keeps no journal.",
                    path=path,
                )
            )
            path = None
        self._path = path
        self._warn = warn
        self._lock = threading.Lock()
        self._pieces = _usable_pieces(stored.get("pieces"))

    def times(self) -> list[tuple[float, float]]:
        return [_times(span) for span in self._pieces]

    def find(self, start: float, end: float) -> tuple[str, bool] | None:
        """The piece's text, and whether the token limit cut it."""
        return self._pieces.get(_span(start, end))

    def add(self, segment: Segment, *, cut: bool) -> None:
        with self._lock:
            if not self._path:
                return
            self._pieces[_span(segment.start, segment.end)] = segment.text, cut
            pieces = {key: {"text": done[0], "cut": done[1]} for key, done in self._pieces.items()}
            try:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                files.write_record(self._path, _FORMAT, {"pieces": pieces}, private=True)
            except (OmniError, OSError):
                self._warn(
                    phrase(
                        "Cannot write to {parent}, so this run cannot be resumed.",
                        parent=self._path.parent,
                    )
                )
                self._path = None

    def discard(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()


def journal_path(folder: Path, content_digest: str, prompt: str) -> Path:
    key = hashlib.sha256(f"{content_digest}\n{prompt}".encode(errors="replace")).hexdigest()
    return folder / f"{key}.journal"


def discard_abandoned(folder: Path) -> None:
    with suppress(OSError):
        for path in folder.glob("*.journal"):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                with suppress(files.NewerFormatError):
                    files.protect_newer(path, _FORMAT)
                    path.unlink()


def _usable_pieces(stored: object) -> dict[str, tuple[str, bool]]:
    """A piece without words, which older releases stored as done, is asked about again."""
    pieces = {}
    for span, piece in stored.items() if isinstance(stored, dict) else ():
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            start, end = _times(span)
            if 0 < end - start <= MAX_CLIP_SAMPLES / INPUT_RATE and pronounceable(piece["text"]):
                pieces[span] = piece["text"].strip(), bool(piece["cut"])
    return pieces


def _times(span: str) -> tuple[float, float]:
    start, end = span.split("-")
    return float(start), float(end)


def _span(start: float, end: float) -> str:
    return f"{start:.3f}-{end:.3f}"

"""The pieces of a recording that are done, kept so that an interrupted run can go on."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from omni_ascend import files
from omni_ascend.errors import OmniError

_FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600


class Journal:
    """Only ever saves work: one that is damaged or cannot be written fails nothing."""

    def __init__(self, path: Path | None, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._lock = threading.Lock()
        self._pieces: dict[str, tuple[str, bool]] = {}
        if path:
            with suppress(OmniError, KeyError, TypeError, AttributeError):
                stored = files.read_record(path, _FORMAT, "transcription journal")["pieces"]
                self._pieces = {
                    span: (piece["text"].strip(), piece["cut"]) for span, piece in stored.items()
                }

    def find(self, start: float, end: float) -> tuple[str, bool] | None:
        """The piece's text, and whether the token limit cut it."""
        return self._pieces.get(_span(start, end))

    def add(self, start: float, end: float, text: str, cut: bool) -> None:
        with self._lock:
            if not self._path:
                return
            self._pieces[_span(start, end)] = text, cut
            pieces = {key: {"text": done[0], "cut": done[1]} for key, done in self._pieces.items()}
            try:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                files.write_record(self._path, _FORMAT, {"pieces": pieces}, private=True)
            except (OmniError, OSError):
                self._warn(f"Cannot write to {self._path.parent}, so this run cannot be resumed.")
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
                path.unlink()


def _span(start: float, end: float) -> str:
    return f"{start:.3f}-{end:.3f}"

"""The finished steps of a job, a line of JSON each, so that an interrupted run can go on."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.support import files

FORMAT = 1
Entry = dict[str, Any]
_KEPT_SECONDS = 30 * 24 * 3600


class Journal:
    """Only ever saves work: one that is damaged or cannot be written fails nothing.

    Lines are appended and never rewritten, so a killed run can tear only the last. Without a
    `path`, nothing is kept. Any thread may add to it.
    """

    def __init__(self, path: Path | None, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._lock = threading.Lock()
        # What earlier runs finished, by key.
        self.earlier: dict[str, Entry] = {}
        try:
            if path:
                self.earlier = {entry["key"]: entry for entry in read_entries(path) if entry}
        except files.NewerFormatError:
            self.leave_to_newer_release(path)
        except OSError:
            pass

    def add(self, key: str, fields: Mapping[str, Any]) -> None:
        with self._lock:
            if not self._path:
                return
            try:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                append_entry(self._path, key, fields, mode=0o600)
            except OSError:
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

    def leave_to_newer_release(self, path: Path | None) -> None:
        self._warn(
            phrase(
                "{path} is from a newer release and is left alone; this run keeps no journal.",
                path=path,
            )
        )
        self._path = None


def journal_path(folder: Path, *identity: str) -> Path:
    """`identity` is all that the results depend on, such as the input's digest and the prompt."""
    key = hashlib.sha256("\n".join(identity).encode(errors="replace")).hexdigest()
    return folder / f"{key}.jsonl"


def entry_line(key: str, fields: Mapping[str, Any]) -> str:
    line = json.dumps({**fields, "key": key, "version": FORMAT}, ensure_ascii=False)
    # Some readers would end the line at these.
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line + "\n"


def append_entry(path: Path, key: str, fields: Mapping[str, Any], *, mode: int = 0o666) -> None:
    line = entry_line(key, fields).encode(errors="backslashreplace")
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        size = file.tell()
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + line if torn else line)


def read_entries(path: Path) -> Iterator[Entry | None]:
    """None stands for a line that is torn, or not a journal's."""
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:
                entry = json.loads(line)
                files.check_version(path, entry["version"], FORMAT, "journal")
                yield entry if isinstance(entry["key"], str) else None
            except (ValueError, KeyError, TypeError, RecursionError):
                yield None


def discard_abandoned(folder: Path) -> None:
    """Also those of releases that kept one record, not lines, in a `.journal` file."""
    for path in folder.glob("?" * 64 + ".j*"):
        with suppress(OSError, OmniError):
            if time.time() - path.stat().st_mtime <= _KEPT_SECONDS:
                continue
            if path.suffix == ".journal":
                files.protect_newer(path, FORMAT)
                path.unlink()
            elif path.suffix == ".jsonl" and any(list(read_entries(path))):
                path.unlink()

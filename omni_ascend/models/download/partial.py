"""A file on its way: filled in any order, hashed from the front, renamed once it is right."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.models.download import spans
from omni_ascend.models.download.spans import ByteSpan
from omni_ascend.models.lockfile import LockedFile
from omni_ascend.models.stamps import HASH_BLOCK, record_path, stamp_written
from omni_ascend.phrases import phrase
from omni_ascend.support.files import read_record_if_any, write_record

JOURNAL_VERSION = 1


def partial_path(folder: Path, file: LockedFile) -> Path:
    """Beside its target, because a subfolder may be another disk."""
    return folder / f"{file.path}.omni-partial"


class PartialFile:
    """Any thread may write; one thread hashes, saves the journal and finishes."""

    def __init__(self, folder: Path, file: LockedFile) -> None:
        self.file = file
        self._folder = folder
        self._path = partial_path(folder, file)
        self._journal = record_path(folder, file.path, "journal")
        self._mutex = threading.Lock()
        self._digest, self._hashed = hashlib.sha256(), 0
        self.written = self._saved = self._resume()
        if not self.written:
            self.discard()

    @property
    def done(self) -> int:
        return spans.length(self.written)

    @property
    def sha256(self) -> str | None:
        """The digest, once every byte has been hashed."""
        return self._digest.hexdigest() if self._hashed == self.file.size else None

    @contextmanager
    def writer(self) -> Iterator[Callable[[int, memoryview], None]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)

        def write(offset: int, data: memoryview) -> None:
            while data:
                count = os.pwrite(descriptor, data, offset)
                with self._mutex:
                    self.written = spans.merge([*self.written, (offset, offset + count)])
                offset, data = offset + count, data[count:]

        try:
            yield write
        finally:
            os.close(descriptor)

    def hash_more(self, limit: int) -> bool:
        """Hash up to `limit` of the bytes that now follow on. False if there are none."""
        written = self.written
        end = min(written[0][1], self._hashed + limit) if written and written[0][0] == 0 else 0
        if end <= self._hashed:
            return False
        buffer = memoryview(bytearray(HASH_BLOCK))
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._hashed)
            while self._hashed < end:
                count = file.readinto(buffer[: end - self._hashed])
                if not count:
                    raise OmniError(
                        phrase("Another program cut {path} short.", path=self._path), "Run again."
                    )
                self._digest.update(buffer[:count])
                self._hashed += count
        return True

    def save_journal(self) -> None:
        """Nothing is flushed: a resumed file is hashed from its start, which exposes any loss."""
        written = self.written
        if written != self._saved:
            fields = {"path": self.file.path, "sha256": self.file.sha256, "written": written}
            # On a full disk the previous journal stays, and is still true.
            with suppress(OmniError, OSError):
                write_record(self._journal, JOURNAL_VERSION, fields)
                self._saved = written

    def finish(self) -> None:
        self._path.replace(self._folder / self.file.path)
        stamp_written(self._folder, self.file.path, self.file.sha256)
        self._journal.unlink(missing_ok=True)
        self._saved = self.written

    def discard(self) -> None:
        self._journal.unlink(missing_ok=True)
        self._path.unlink(missing_ok=True)
        self.written = self._saved = []
        self._digest, self._hashed = hashlib.sha256(), 0

    def _resume(self) -> list[ByteSpan]:
        journal = read_record_if_any(self._journal, JOURNAL_VERSION, "download journal")
        try:
            size = self._path.stat().st_size
            if journal["sha256"] != self.file.sha256 or size > self.file.size:
                return []
            return spans.merge(
                spans.clip(((int(a), int(b)) for a, b in journal["written"]), 0, size)
            )
        except (OSError, LookupError, TypeError, ValueError):
            return []

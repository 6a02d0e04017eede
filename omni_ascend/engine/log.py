"""The engine's output, kept on disk for its owner and in memory for diagnosis."""

import os
from pathlib import Path
from typing import BinaryIO

MAX_LOG_BYTES = 10 * 2**20
OLD_LOGS = 3
_KEPT_BYTES = 32 * 2**10
_KEPT_WHILE_LOADING = 4 * 2**20
_UNSPOKEN = (b"TTS Local: failed for chunk", b"TTS Simplex: sample_tts_token failed")


class RotatingLog:
    """A file that only its owner can read: the engine logs system prompts and spoken text."""

    def __init__(self, path: Path, max_bytes: int = MAX_LOG_BYTES) -> None:
        self._path = path
        self._max_bytes = max_bytes
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = self._open()

    def write(self, data: bytes) -> None:
        try:
            if self._file.tell() + len(data) > self._max_bytes:
                self._rotate()
            self._file.write(data)
        except OSError:
            pass  # a full disk must not stop the engine

    def close(self) -> None:
        self._file.close()

    def _open(self) -> BinaryIO:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return os.fdopen(descriptor, "ab", buffering=0)

    def _rotate(self) -> None:
        older = [Path(f"{self._path}.{age}") for age in range(OLD_LOGS, 0, -1)]
        for target, source in zip(older, [*older[1:], self._path], strict=True):
            if source.exists():
                source.replace(target)
        previous, self._file = self._file, self._open()
        previous.close()


class RecentOutput:
    """All that was said while loading; afterwards only the latest."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._limit = _KEPT_WHILE_LOADING
        # The engine reports speech that it could not make in its log alone.
        self.unspoken_chunks = 0

    def add(self, data: bytes) -> None:
        for line in _UNSPOKEN:
            self.unspoken_chunks += (self._data[1 - len(line) :] + data).count(line)
        self._data += data
        del self._data[: -self._limit]

    def text(self) -> str:
        return self._data.decode(errors="replace")

    def end_loading(self) -> None:
        self._data.clear()
        self._limit = _KEPT_BYTES

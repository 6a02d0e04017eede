"""The engine's output, kept on disk for its owner and in memory for diagnosis."""

import io
import logging
import os
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path

MAX_LOG_BYTES = 10 * 2**20
OLD_LOGS = 3
_KEPT_BYTES = 32 * 2**10
_KEPT_WHILE_LOADING = 4 * 2**20
_UNSPOKEN = (b"TTS Local: failed for chunk", b"TTS Simplex: sample_tts_token failed")


class RotatingLog(RotatingFileHandler):
    """A file that only its owner can read: the engine logs system prompts and spoken text."""

    def __init__(self, path: Path, max_bytes: int = MAX_LOG_BYTES) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(path, maxBytes=max_bytes, backupCount=OLD_LOGS)

    def write(self, data: bytes) -> None:
        self.terminator = ""  # raw output brings its own line ends
        self.handle(logging.makeLogRecord({"msg": data.decode(errors="surrogateescape")}))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must neither stop the server nor fill its terminal with tracebacks."""

    def _open(self) -> io.TextIOWrapper:
        # Unbuffered, or what a full disk refused would make `close` fail.
        file = io.FileIO(self.baseFilename, "a", opener=partial(os.open, mode=0o600))
        return io.TextIOWrapper(file, "utf-8", "surrogateescape", write_through=True)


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

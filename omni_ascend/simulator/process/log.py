"""The engine's two logs: levelled lines on stderr, and time-stamped notes on stdout."""

import os
import threading
import time
from contextlib import suppress

_STARTED = time.monotonic()
_STDOUT, _STDERR = 1, 2
# As in C, stdout is held back unless it is a terminal or the process runs under stdbuf.
_BUFFER_SIZE = 0 if os.isatty(_STDOUT) or "_STDBUF_O" in os.environ else 4096
_notes: list[str] = []
_notes_lock = threading.Lock()


def info(message: str) -> None:
    _levelled("I", message)


def warning(message: str) -> None:
    _levelled("W", message)


def error(message: str) -> None:
    _levelled("E", message)


def plain(message: str) -> None:
    _write(_STDERR, message)


def note(message: str) -> None:
    with _notes_lock:
        _notes.append(f"{time.strftime('%H:%M:%S')}.{int(time.time() % 1 * 1000):03} {message}")
        full = sum(map(len, _notes)) > _BUFFER_SIZE
    if full:
        flush_notes()


def flush_notes() -> None:
    with _notes_lock:
        if _notes:
            _write(_STDOUT, "\n".join(_notes))
            _notes.clear()


def _levelled(level: str, message: str) -> None:
    milliseconds, microseconds = divmod(int((time.monotonic() - _STARTED) * 1e6), 1000)
    seconds, milliseconds = divmod(milliseconds, 1000)
    minutes, seconds = divmod(seconds, 60)
    plain(f"{minutes}.{seconds:02}.{milliseconds:03}.{microseconds:03} {level} {message}")


def _write(descriptor: int, line: str) -> None:
    with suppress(OSError):
        os.write(descriptor, line.encode(errors="replace") + b"\n")

"""The engine's two logs: levelled lines on stderr, and time-stamped notes on stdout."""

import os
import time
from contextlib import suppress

_STARTED = time.monotonic()
_STDOUT, _STDERR = 1, 2


def info(message: str) -> None:
    _levelled("I", message)


def warning(message: str) -> None:
    _levelled("W", message)


def error(message: str) -> None:
    _levelled("E", message)


def plain(message: str) -> None:
    _write(_STDERR, message)


def note(message: str) -> None:
    _write(_STDOUT, f"{time.strftime('%H:%M:%S')}.{int(time.time() % 1 * 1000):03} {message}")


def _levelled(level: str, message: str) -> None:
    milliseconds, microseconds = divmod(int((time.monotonic() - _STARTED) * 1e6), 1000)
    seconds, milliseconds = divmod(milliseconds, 1000)
    minutes, seconds = divmod(seconds, 60)
    plain(f"{minutes}.{seconds:02}.{milliseconds:03}.{microseconds:03} {level} {message}")


def _write(descriptor: int, line: str) -> None:
    with suppress(OSError):
        os.write(descriptor, line.encode(errors="replace") + b"\n")

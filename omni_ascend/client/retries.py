"""The waits and failures of one piece that a long job sits out."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from omni_ascend.client import turns
from omni_ascend.client.server import Server
from omni_ascend.errors import BusyError, EngineError, LoadingError, OmniError, UnavailableError
from omni_ascend.protocol.events import Event
from omni_ascend.protocol.turn import Turn

_UNTOLD_SECONDS = 3
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4
_RESTART_SECONDS = 15
# A second try would only take as long again.
_HOPELESS = ("timeout", "crash_loop", "omni_init_failed")


def answer_piece(server: Server, turn: Turn) -> Generator[Event, None, None]:
    """As `turns.answer`, but silent about a short wait, as while the last piece is tidied up."""
    notices: list[threading.Timer] = []

    def tell_later(message: str) -> None:
        notices.append(threading.Timer(_UNTOLD_SECONDS, server.on_wait, [message]))
        notices[-1].daemon = True
        notices[-1].start()

    def withdraw() -> None:
        while notices:
            notices.pop().cancel()

    try:
        with closing(turns.answer(replace(server, on_wait=tell_later), turn)) as events:
            for event in events:
                withdraw()
                yield event
    finally:
        withdraw()


class Retries:
    """A full queue is waited for. A failed engine gets one more try: the piece may be the cause."""

    def __init__(self, server: Server, stop: threading.Event | None = None) -> None:
        self._server = server
        self._stop = stop or threading.Event()
        self._began = time.monotonic()
        self._failed_at: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    def wait_or_raise(self, error: OmniError) -> None:
        if not self._may_pass(error):
            raise error
        self._server.on_wait(f"Trying again after this: {error.cause}")
        if self._stop.wait(self._pause):
            raise error
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def _may_pass(self, error: OmniError) -> bool:
        now = time.monotonic()
        if isinstance(error, BusyError | LoadingError):
            return now - self._began < self._server.timeout
        if self._failed_at is not None:
            return isinstance(error, UnavailableError) and now - self._failed_at < _RESTART_SECONDS
        self._failed_at = now
        return isinstance(error, EngineError) and error.reason not in _HOPELESS

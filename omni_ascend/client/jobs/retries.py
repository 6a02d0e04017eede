"""Which failures of one piece a long job sits out."""

import threading
import time

from omni_ascend.client.transports.server import Server
from omni_ascend.errors import BusyError, EngineError, LoadingError, OmniError, UnavailableError
from omni_ascend.reasons import Reason

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4
_RESTART_SECONDS = 15
# A second try would only take as long again.
_HOPELESS = (Reason.TIMEOUT, Reason.CRASH_LOOP, Reason.OMNI_INIT_FAILED)


class Retries:
    """A full queue is waited for. A failed engine gets one more try: the piece may be the cause."""

    def __init__(
        self, server: Server, stop: threading.Event | None = None, final: tuple[str, ...] = ()
    ) -> None:
        """An engine's failure with a reason in `final` is not tried again."""
        self._final = (*_HOPELESS, *final)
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
        return isinstance(error, EngineError) and error.reason not in self._final

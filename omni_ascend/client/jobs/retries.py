"""One turn among the many of a long job, and the failures that it is asked again after."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

from omni_ascend.client import cancellation
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import BusyError, EngineError, LoadingError, OmniError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Event
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4
_RESTART_SECONDS = 15
_SHORT_WAIT_SECONDS = 3
# A second try would only take as long again.
_NOT_RETRIED = (Reason.TIMEOUT, Reason.CRASH_LOOP, Reason.OMNI_INIT_FAILED)


def answer_with_retries(
    server: Server,
    turn: Turn,
    *,
    not_retried: tuple[Reason, ...] = (),
    on_retry: Callable[[], None] = lambda: None,
) -> Generator[Event, None, None]:
    """A full queue is waited for. A failed engine gets one more try: the turn may be the cause."""
    began, failed_at, pause = time.monotonic(), None, _FIRST_PAUSE_SECONDS
    while True:
        try:
            yield from _answer_quietly(server, turn)
            return
        except OmniError as error:
            now = time.monotonic()
            if isinstance(error, BusyError | LoadingError):
                retry = now - began < server.timeout
            elif failed_at is not None:
                retry = isinstance(error, UnavailableError) and now - failed_at < _RESTART_SECONDS
            else:
                failed_at = now
                final = error.reason in _NOT_RETRIED + not_retried
                retry = isinstance(error, EngineError) and not final
            if not retry:
                raise
            server.on_wait(phrase("Trying again after this: {cause}", cause=error.cause))
        cancellation.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        on_retry()


def _answer_quietly(server: Server, turn: Turn) -> Generator[Event, None, None]:
    """As `Transport.answer`, but silent about a short wait, as between two pieces."""
    notices: list[threading.Timer] = []

    def tell_later(message: str) -> None:
        tell = cancellation.inheriting(partial(server.on_wait, message))
        notices.append(threading.Timer(_SHORT_WAIT_SECONDS, tell))
        notices[-1].daemon = True
        notices[-1].start()

    def withdraw() -> None:
        while notices:
            notices.pop().cancel()

    try:
        with closing(transport_of(server).with_on_wait(tell_later).answer(turn)) as events:
            for event in events:
                withdraw()
                yield event
    finally:
        withdraw()

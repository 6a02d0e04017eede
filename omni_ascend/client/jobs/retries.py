"""One turn among the many of a long job, and the failures that it is asked again after."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

from omni_ascend.client import cancellation
from omni_ascend.client.cancellation import Item
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import (
    BusyError,
    EngineError,
    LoadingError,
    MediaError,
    OmniError,
    RefusedError,
    UnavailableError,
    UnreachableError,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Event
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 4
_ENGINE_RESTART_SECONDS = 15
# Enough for `restart` to let the old server drain and the new one listen. Loading comes on top.
_SERVER_RESTART_SECONDS = 120
_SHORT_WAIT_SECONDS = 3
# A second try would only take as long again.
_NOT_RETRIED = (Reason.TIMEOUT, Reason.CRASH_LOOP, Reason.OMNI_INIT_FAILED)
_SERVER_AWAY = (Reason.SHUTTING_DOWN, Reason.CONNECTION_LOST, Reason.UNREACHABLE, Reason.NO_HOST)


def is_about_one_turn(error: OmniError) -> bool:
    """Any other error would meet every turn of the job, and so ends it."""
    if error.reason in (*_SERVER_AWAY, *_NOT_RETRIED, Reason.INVALID_SCHEMA):
        return False
    is_denied = error.known_reason.status in (401, 403)
    return isinstance(error, RefusedError | EngineError) and not is_denied


class Retries:
    """A full queue and a restart are waited for. A failed engine gets one more try only, since
    the turn may be the cause."""

    def __init__(self, server: Server) -> None:
        self._server = server
        # A server that this job has never reached is missing, not restarting.
        self._reached = False

    def answer(
        self,
        turn: Turn,
        *,
        not_retried: tuple[Reason, ...] = (),
        on_retry: Callable[[], None] = lambda: None,
    ) -> Generator[Event, None, None]:
        return self._retrying(partial(_answer_quietly, self._server, turn), not_retried, on_retry)

    def persist(self, call: Callable[[], Item]) -> Item:
        """For work that may ask the server something on its way, such as its context."""

        def attempt() -> Generator[Item, None, None]:
            yield call()

        return next(self._retrying(attempt, (), lambda: None))

    def _retrying(
        self,
        attempt: Callable[[], Generator[Item, None, None]],
        not_retried: tuple[Reason, ...],
        on_retry: Callable[[], None],
    ) -> Generator[Item, None, None]:
        server, began, pause = self._server, time.monotonic(), _FIRST_PAUSE_SECONDS
        failed_at = away_since = None
        while True:
            try:
                with closing(attempt()) as events:
                    for event in events:
                        self._reached |= isinstance(event, Event)
                        yield event
                return
            except OmniError as error:
                now = time.monotonic()
                self._reached |= not isinstance(error, UnreachableError | MediaError)
                if isinstance(error, BusyError | LoadingError):
                    retry = now - began < server.timeout
                elif self._is_restarting(error):
                    away_since = away_since or now
                    retry = now - away_since < min(_SERVER_RESTART_SECONDS, server.timeout)
                elif failed_at is not None:
                    soon = now - failed_at < _ENGINE_RESTART_SECONDS
                    retry = (
                        isinstance(error, UnavailableError)
                        and error.known_reason.retry_helps
                        and soon
                    )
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

    def _is_restarting(self, error: OmniError) -> bool:
        known = self._reached and self._server.has_been_asked
        return error.reason in _SERVER_AWAY and known and self._server.is_gateway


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

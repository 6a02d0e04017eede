"""Stop blocking work from another thread.

Work runs inside `Cancellation.active`. It calls `check` at each safe point, and wraps in
`woken_by` each wait that may be cut short. Both raise `Cancelled`, which unwinds as Ctrl-C does.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from omni_ascend.errors import UsageError

Item = TypeVar("Item")
# A bare engine is left only at its next output, which `close` will not wait for for ever.
_LEAVE_SECONDS = 10


class Cancelled(BaseException):
    """No `OmniError`, so that nothing retries it. Callers get `closed_early` in its place."""


def closed_early() -> UsageError:
    return UsageError("The stream was closed before its reply was complete.")


class Cancellation:
    def __init__(self) -> None:
        self.is_set = False
        self.wakers: list[Callable[[], object]] = []

    def cancel(self) -> None:
        """Never blocks, so an event loop or a signal handler may call it."""
        self.is_set = True
        for wake in self.wakers.copy():
            wake()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set((*_ACTIVE.get(), self))
        try:
            check()
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE: ContextVar[tuple[Cancellation, ...]] = ContextVar("cancellations", default=())


def check() -> None:
    if any(one.is_set for one in _ACTIVE.get()):
        raise Cancelled


@contextmanager
def woken_by(wake: Callable[[], object]) -> Iterator[None]:
    """A cancellation calls `wake`, and `Cancelled` replaces whatever the wait then ends with."""
    active = _ACTIVE.get()
    for one in active:
        one.wakers.append(wake)
    try:
        check()
        yield
    finally:
        for one in active:
            one.wakers.remove(wake)
        check()


def sleep(seconds: float) -> None:
    woken = threading.Event()
    with woken_by(woken.set):
        woken.wait(seconds)


def inheriting(work: Callable[[], object]) -> Callable[[], None]:
    """The target for a new thread that is cancelled along with this one."""
    context = copy_context()

    def run() -> None:
        with suppress(Cancelled):
            context.run(work)

    return run


class Closable(Generator[Item, None, None]):
    """A generator that any thread may close, also while another is reading it."""

    def __init__(self, source: Generator[Item, None, None]) -> None:
        self._source = source
        self._cancellation = Cancellation()
        self._lock = threading.RLock()
        self._started = self._reading = self._finished = False

    def send(self, _: None, /) -> Item:
        with self._lock:
            self._started = self._reading = True
            try:
                with self._cancellation.active():
                    return next(self._source)
            except StopIteration:
                self._finished = True
                raise
            except Cancelled:
                raise (StopIteration if self._finished else closed_early()) from None
            finally:
                self._reading = False
                if self._cancellation.is_set:
                    self._source.close()

    def throw(self, *error: Any) -> Item:
        return self._source.throw(*error)

    def close(self) -> None:
        """Its reader comes to the end."""
        self._finished = True
        self._stop()

    def abort(self) -> None:
        """Its reader, if it has one, gets an error, and cannot take a part for the whole."""
        if self._started:
            self._stop()

    def _stop(self) -> None:
        self._cancellation.cancel()
        if self._lock.acquire(timeout=_LEAVE_SECONDS):
            try:
                if not self._reading:  # else a callback or a signal handler is calling
                    self._source.close()
            finally:
                self._lock.release()

"""Threads that share out the pieces of a job among a server's engines."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from omni_ascend.client.cancellation import Cancellation, Cancelled, inheriting
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server

Result = TypeVar("Result")
# Time for each to end its session in good order, which a bare engine needs.
_LEAVE_SECONDS = 2
_SIGNAL_CHECK_SECONDS = 0.2


def result_of(future: Future[Result]) -> Result:
    """An untimed wait misses a Ctrl-C that comes just as it begins, or goes to another thread."""
    while not future.done():
        wait([future], _SIGNAL_CHECK_SECONDS)
    return future.result()


class Workers:
    """Unlike an executor's, these threads cannot keep an interrupted program from exiting."""

    def __init__(self, server: Server, count: int | None = None) -> None:
        self._server = server
        self._count = count
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stop = Cancellation()

    def __len__(self) -> int:
        """Zero until there is work, so that a bad file is named even if the server is down."""
        return len(self._threads)

    def submit(self, task: Callable[[], Result]) -> Future[Result]:
        if not self._threads:
            for _ in range(self._count or transport_of(self._server).count_engines()):
                self._threads.append(threading.Thread(target=inheriting(self._work), daemon=True))
                self._threads[-1].start()
        future: Future[Result] = Future()
        self._tasks.put((task, future))
        return future

    def close(self) -> None:
        self._stop.cancel()
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + _LEAVE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while entry := self._tasks.get():
            task, future = entry
            try:
                with self._stop.active():
                    future.set_result(task())
            except (Exception, Cancelled) as error:
                future.set_exception(error)

"""Runs the turns of any job: side by side, in bounded memory, and through passing failures."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, TypeVar

from omni_ascend.client import cancellation
from omni_ascend.client.cancellation import Cancellation, Cancelled, inheriting
from omni_ascend.client.jobs.retries import Retries
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

Result = TypeVar("Result")
_MOST_JOBS = 256
# How far the input is read ahead of the results. This is what bounds memory.
_STEPS_PER_WORKER = 2
# Turns kept waiting at a gateway, so that an engine need not idle while the next one is sent.
_MOST_SPARE_WORKERS = 4
# Time for each worker to end its session in good order, which a bare engine needs.
_LEAVE_SECONDS = 2
_SIGNAL_CHECK_SECONDS = 0.2


class JobRunner:
    """Unlike an executor's, its threads cannot keep an interrupted program from exiting.

    There are `jobs` of them, or else one for each engine, and with `spare` a few more. Its
    turns wait behind people, unless somebody is waiting for each: then it is not `background`.
    If they may be `written` ones, each slot of a text engine counts as an engine.
    """

    def __init__(
        self,
        server: Server,
        jobs: int | None = None,
        *,
        spare: bool = False,
        background: bool = True,
        written: bool = False,
    ) -> None:
        if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
            raise UsageError(
                phrase("jobs is {jobs!r}.", jobs=jobs),
                phrase("It must be from 1 to {most_jobs}.", most_jobs=_MOST_JOBS),
            )
        self.server = replace(server, background=background)
        retries = Retries(self.server)
        self.stream, self.persist = retries.answer, retries.persist
        self._jobs = jobs
        self._spare, self._written = spare, written
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stop = Cancellation()

    def answer(self, turn: Turn, *, not_retried: tuple[Reason, ...] = ()) -> Done | OmniError:
        """The error is returned, since only the job knows whether it can go on without the turn."""
        try:
            with closing(self.stream(turn, not_retried=not_retried)) as events:
                return next(event for event in events if isinstance(event, Done))
        except OmniError as error:
            return error

    def run(
        self, steps: Iterable[Result | Callable[[], Result]], *, in_order: bool = True
    ) -> Generator[Result, None, None]:
        """Each step's result. A step is a function for a worker, or a result known already."""
        pending: deque[Future[Result]] = deque()
        for step in steps:
            cancellation.check()
            pending.append(self._submit(step) if callable(step) else _finished(step))
            while pending and self._one_is_due(pending, in_order):
                yield _take(pending, in_order)
        while pending:
            yield _take(pending, in_order)

    def close(self) -> None:
        self._stop.cancel()
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + _LEAVE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _one_is_due(self, pending: deque[Future[Result]], in_order: bool) -> bool:
        if pending[0].done() or (not in_order and any(step.done() for step in pending)):
            return True
        work = sum(not isinstance(step, _Known) for step in pending)
        return work > _STEPS_PER_WORKER * len(self._threads)

    def _submit(self, task: Callable[[], Result]) -> Future[Result]:
        # Only now, so that a bad file is named even if the server is down.
        if not self._threads:
            for _ in range(self._jobs or self._count_workers()):
                self._threads.append(threading.Thread(target=inheriting(self._work), daemon=True))
                self._threads[-1].start()
        future: Future[Result] = Future()
        self._tasks.put((task, future))
        return future

    def _count_workers(self) -> int:
        engines = transport_of(self.server).count_engines(with_slots=self._written)
        has_spare = self._spare and self.server.is_gateway
        return engines + (min(engines, _MOST_SPARE_WORKERS) if has_spare else 0)

    def _work(self) -> None:
        while entry := self._tasks.get():
            task, future = entry
            try:
                with self._stop.active():
                    future.set_result(task())
            except (Exception, Cancelled) as error:
                future.set_exception(error)


class _Known(Future[Result]):
    """A step that took no worker."""


def _finished(result: Result) -> Future[Result]:
    future: Future[Result] = _Known()
    future.set_result(result)
    return future


def _take(pending: deque[Future[Result]], in_order: bool) -> Result:
    future = first_finished([pending[0]] if in_order else list(pending))
    pending.remove(future)
    return future.result()


def first_finished(futures: list[Future[Result]]) -> Future[Result]:
    """An untimed wait misses a Ctrl-C that comes just as it begins, or goes to another thread."""
    while not (done := [future for future in futures if future.done()]):
        wait(futures, _SIGNAL_CHECK_SECONDS, FIRST_COMPLETED)
    # What has succeeded is handed on before a failure ends the job.
    return min(done, key=lambda future: future.exception() is not None)

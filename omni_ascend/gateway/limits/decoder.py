"""The threads that decode media, shared in turn between callers."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from omni_ascend.protocol.caller import Caller

Result = TypeVar("Result")
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]


class Decoder:
    """A thread cannot be stopped, so each job should be one picture, clip or second of video.

    Of several threads, one is always left for other callers.
    """

    def __init__(self, threads: int) -> None:
        self._free = threads
        self._most_for_one = max(1, threads - 1)
        self._running = Counter[Caller]()
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="decode")
        # The first caller is served next.
        self._waiting: dict[Caller, deque[_Job]] = {}

    async def run(self, caller: Caller, work: Callable[[], Result]) -> Result:
        """If this is cancelled before `work` has begun, it never begins."""
        job: _Job = work, asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(job)
        self._dispatch()
        try:
            result: Result = await job[1]
            return result
        finally:
            # A cancelled job must not keep its input in memory until its turn.
            if job in (jobs := self._waiting.get(caller, deque())):
                jobs.remove(job)
            del job  # or a failure's traceback and its future would keep each other alive

    def _dispatch(self) -> None:
        while self._free and (caller := self._next_caller()):
            if not (jobs := self._waiting[caller]):
                del self._waiting[caller]
                continue
            work, outcome = jobs.popleft()
            if not outcome.cancelled():
                self._free -= 1
                self._running[caller] += 1
                self._send_to_back(caller)
                running = outcome.get_loop().run_in_executor(self._executor, work)
                running.add_done_callback(partial(self._finished, caller, outcome))

    def _next_caller(self) -> Caller | None:
        may_run = (each for each in self._waiting if self._running[each] < self._most_for_one)
        return next(may_run, None)

    def _finished(
        self, caller: Caller, outcome: asyncio.Future[Any], running: asyncio.Future[Any]
    ) -> None:
        error = running.exception()
        if not outcome.cancelled():
            if error:
                outcome.set_exception(error)
            else:
                outcome.set_result(running.result())
        self._free += 1
        self._running -= Counter([caller])
        self._send_to_back(caller)
        self._dispatch()

    def _send_to_back(self, caller: Caller) -> None:
        if jobs := self._waiting.pop(caller, None):
            self._waiting[caller] = jobs

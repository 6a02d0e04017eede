"""Blocking calls that a task can await and cancel."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from omni_ascend.client.asynchronous.arguments import LOOP
from omni_ascend.client.cancellation import Cancellation, Cancelled, closed_early

Result = TypeVar("Result")
_Calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
# How long a cancelled task waits for its thread. After that the thread winds down alone.
_LEAVE_SECONDS = 2


class Runner:
    """A thread for one call, stream or talk. In a pool, long waits would hold up all the others.

    `clean_up` runs on it last: after `close`, a cancelled `run`, or when the runner is dropped.
    """

    def __init__(self, clean_up: Callable[[], object] = lambda: None) -> None:
        self._calls: _Calls = SimpleQueue()
        self._cancellation = Cancellation()
        self._ended: Future[object] = Future()
        self._ended.set_running_or_notify_cancel()  # so that a cancelled `close` cannot skip it
        self._end = weakref.finalize(self, _end, self._calls, clean_up, self._ended)
        threading.Thread(target=_serve, args=[self._calls], name="async", daemon=True).start()

    async def run(self, call: Callable[[], Result]) -> Result:
        if self._cancellation.is_set:
            raise closed_early()
        context = copy_context()
        context.run(LOOP.set, asyncio.get_running_loop())
        future: Future[Result] = Future()
        self._calls.put((partial(context.run, _under, self._cancellation, call), future))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            with suppress(Exception):
                async with asyncio.timeout(_LEAVE_SECONDS):
                    await self.close()
            raise

    async def close(self) -> None:
        await asyncio.wrap_future(self.cancel())

    def cancel(self) -> Future[object]:
        self._cancellation.cancel()
        self._end()
        return self._ended

    @property
    def closed(self) -> bool:
        return self._cancellation.is_set


async def in_thread(call: Callable[[], Result]) -> Result:
    runner = Runner()
    try:
        return await runner.run(call)
    finally:
        runner.cancel()


def _under(cancellation: Cancellation, call: Callable[[], Result]) -> Result:
    try:
        with cancellation.active():
            return call()
    except Cancelled:
        raise closed_early() from None


def _end(calls: _Calls, clean_up: Callable[[], object], ended: Future[object]) -> None:
    calls.put((clean_up, ended))
    calls.put(None)


def _serve(calls: _Calls) -> None:
    while entry := calls.get():
        _settle(*entry)
        del entry  # an error's traceback would keep the runner alive, and so this thread


def _settle(call: Callable[[], Result], future: Future[Result]) -> None:
    if future.running() or future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

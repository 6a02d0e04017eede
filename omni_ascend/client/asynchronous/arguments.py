"""Callbacks, queues and iterators of an event loop, made usable from the client's threads."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from omni_ascend.client import cancellation
from omni_ascend.client.chat.inputs import Audio

# The loop of the task that a thread works for.
LOOP: ContextVar[asyncio.AbstractEventLoop] = ContextVar("loop")
_END = object()


def bind(method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Callable[[], Any]:
    """`method` with these arguments, ready to be called on a thread."""
    options = {
        name: on_loop(value) if name.startswith("on_") and value else _blocking(value)
        for name, value in options.items()
    }
    return partial(method, *map(_blocking, arguments), **options)


def on_loop(callback: Callable[..., Any]) -> Callable[..., Any]:
    """The thread waits for each call, so that order, errors and backpressure are as in `Client`."""

    async def call(*arguments: object) -> object:
        result = callback(*arguments)
        return await result if inspect.isawaitable(result) else result

    def call_and_wait(*arguments: object) -> object:
        cancellation.check()
        future = asyncio.run_coroutine_threadsafe(call(*arguments), LOOP.get())
        with cancellation.woken_by(future.cancel):
            return future.result()

    return call_and_wait


def _blocking(value: Any) -> Any:
    if isinstance(value, Audio):
        return replace(value, source=_blocking(value.source))
    if isinstance(value, asyncio.Queue):
        return _until(None, value.get)
    if isinstance(value, AsyncIterable):
        return _until(_END, partial(anext, aiter(value), _END))
    return value


def _until(end: object, fetch: Callable[[], object]) -> Iterator[object]:
    fetch = on_loop(fetch)
    while (item := fetch()) is not end:
        yield item

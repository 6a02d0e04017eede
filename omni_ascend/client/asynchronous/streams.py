"""Streams and talks for `async with` and `async for`."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from omni_ascend.client.asynchronous.runner import Runner, in_thread
from omni_ascend.client.chat.replies import Reply, ReplyStream
from omni_ascend.errors import UsageError
from omni_ascend.protocol.events import AudioDelta, TextDelta, ThoughtDelta

if TYPE_CHECKING:
    from omni_ascend.client.talk.call import Talk
    from omni_ascend.speech.turn_taking import Moment

Item = TypeVar("Item")
Source = TypeVar("Source", bound=Iterable[Any])
_END: Any = object()


class AsyncStream(Generic[Source, Item]):
    """Its source is made, and its files are read, when it is first awaited, entered or read."""

    def __init__(self, make: Callable[[], Source]) -> None:
        self._opened: _Opened[Source] = _Opened(make)
        self._runner = Runner(self._opened.stack.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._runner.run(self._opened.get)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> AsyncIterator[Item]:
        return self

    async def __anext__(self) -> Item:
        item: Item = await self._runner.run(self._opened.next)
        if item is _END:
            raise StopAsyncIteration
        return item

    async def close(self) -> None:
        """Any task may call this. A task that is reading gets a `UsageError`."""
        await self._runner.close()


class AsyncReplyStream(AsyncStream[ReplyStream, TextDelta | ThoughtDelta | AudioDelta]):
    """As `ReplyStream`; `await stream.reply` is the whole."""

    @property
    def reply(self) -> Awaitable[Reply]:
        return self._reply()

    async def _reply(self) -> Reply:
        if self._runner.closed and (stream := self._opened.source):
            await self.close()
            return stream.reply  # it is closed, so this does not wait
        opened = self._opened
        return await self._runner.run(lambda: opened.get().reply)


class AsyncTalk(AsyncStream["Talk", "Moment"]):
    """As `Talk`. It holds an engine until it is closed, or its `async with` block is left."""

    async def stop(self) -> None:
        """End the input, and let the model finish."""
        self._talk.stop()

    @property
    def text(self) -> str:
        return self._talk.text

    @property
    def timeline(self) -> list["Moment"]:
        return self._talk.timeline

    async def save_timeline(self, path: str | os.PathLike[str]) -> None:
        await in_thread(partial(self._talk.save_timeline, path))

    @property
    def _talk(self) -> "Talk":
        if not self._opened.source:
            raise UsageError("The conversation has not begun.", "Use it in an `async with` block.")
        return self._opened.source


class _Opened(Generic[Source]):
    """The thread's side of a stream. It must not refer to the stream, or that is never dropped."""

    def __init__(self, make: Callable[[], Source]) -> None:
        self._make = make
        self._items: Iterator[Any] | None = None
        self.source: Source | None = None
        self.stack = ExitStack()

    def get(self) -> Source:
        if self.source is None:
            made = self._make()
            managed: Any = closing(made) if isinstance(made, Generator) else made
            source: Source = self.stack.enter_context(managed)
            self.source = source
        return self.source

    def next(self) -> Any:
        self._items = self._items or iter(self.get())
        return next(self._items, _END)

"""End a held session that nobody came back for."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from omni_ascend.engine.link import Socket


class Expiry:
    def __init__(self, end_session: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._end_session = end_session
        self._waiting: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None

    def start(self, socket: Socket, seconds: float) -> None:
        self._waiting = asyncio.create_task(self._wait(socket, seconds))

    async def cancel(self) -> None:
        """Before any use of the engine. An ending that has begun is awaited, and may raise."""
        waiting, ending = self._waiting, self._ending
        self._waiting = self._ending = None
        if waiting:
            waiting.cancel()
        if ending:
            await ending

    async def _wait(self, socket: Socket, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.dropped.wait(), seconds)
            return  # the engine has gone
        self._ending = asyncio.create_task(self._end_session())
        self._ending.add_done_callback(lambda task: task.cancelled() or task.exception())

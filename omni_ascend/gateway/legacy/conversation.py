"""One legacy caller's conversation, and the lease that it keeps while it is active."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.intake import session_too_long
from omni_ascend.gateway.legacy.transcript import Transcript
from omni_ascend.gateway.state import Gateway
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol.events import Done, Emit
from omni_ascend.protocol.turn import Turn


def no_conversation() -> RefusedError:
    return RefusedError(
        "This caller has no conversation, or it has expired.",
        "Call /v1/stream/omni_init first.",
        reason="no_conversation",
    )


class Conversation:
    """After a short silence it yields its engine; after a long one it is forgotten."""

    def __init__(
        self, gateway: Gateway, opening: Turn, output: Path | None, on_end: Callable[[str], None]
    ) -> None:
        self.id = gateway.new_session_id()
        self.transcript = Transcript(opening)
        # Speech for which the caller named no folder goes with the conversation.
        self._own_output = gateway.media_folder / self.id
        self.output = (output or self._own_output) if opening.speak else None
        # Another caller that looks the same was turned away, and may carry on regardless.
        self.contested = False
        self.round = 0
        self.opened = False
        # Set while it holds no engine and no call is under way.
        self.resting = asyncio.Event()
        self._gateway = gateway
        self._on_end = on_end
        self._began = time.monotonic()
        self._lease: Lease | None = None
        self._holding = AsyncExitStack()
        self._one_call = asyncio.Lock()
        self._work: asyncio.Task[object] | None = None
        self._ended: OmniError | None = None
        self._keeper: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """Around each call: they run one at a time, and idleness counts from the last."""
        async with self._one_call:
            if time.monotonic() - self._began > self._gateway.settings.max_session:
                self.end(session_too_long(self._gateway.settings))
            if self._ended:
                raise self._ended
            if self._keeper:
                self._keeper.cancel()
            self.resting.clear()
            try:
                yield
            finally:
                if not self._ended:
                    self._keeper = asyncio.create_task(self._expire())

    def hold(self, size: int) -> None:
        if self._ended:
            raise self._ended
        self._gateway.waiting_room.hold(self, size)

    async def lease(self) -> Lease:
        if not self._lease:
            self._lease = await self._holding.enter_async_context(self._gateway.pool.lease())
        if self._ended:
            await self._yield_engine()
            raise self._ended
        return self._lease

    async def answer(self, turn: Turn, emit: Emit) -> Done:
        self._work = asyncio.current_task()
        try:
            return await (await self.lease()).answer(turn, emit)
        except asyncio.CancelledError:
            if self._ended:
                raise self._ended from None
            raise
        finally:
            self._work = None

    def end(self, error: OmniError | None = None) -> None:
        if self._ended:
            return
        self._ended = error or no_conversation()
        for task in filter(None, (self._work, self._keeper)):
            task.cancel()
        self._keeper = asyncio.create_task(self._yield_engine())
        self._gateway.waiting_room.release(self)
        shutil.rmtree(self._own_output, ignore_errors=True)
        self._on_end(self.id)

    async def _expire(self) -> None:
        settings = self._gateway.settings
        await asyncio.sleep(min(settings.legacy_idle, settings.idle_timeout))
        await self._yield_engine()
        await asyncio.sleep(settings.idle_timeout - settings.legacy_idle)
        self.end()

    async def _yield_engine(self) -> None:
        self._lease = None
        await self._holding.aclose()
        self.resting.set()

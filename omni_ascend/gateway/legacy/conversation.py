"""One legacy caller's conversation, and the lease that it keeps while it is active."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.legacy.call import CallStep, LegacyCall
from omni_ascend.gateway.legacy.transcript import LegacyHistory
from omni_ascend.gateway.state import Visit
from omni_ascend.gateway.transport.request_body import session_too_long
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason


def no_conversation() -> RefusedError:
    return RefusedError(
        "This caller has no conversation, or it has expired.",
        "Call /v1/stream/omni_init first.",
        reason=Reason.NO_CONVERSATION,
    )


class LegacyConversation:
    """After a short silence it releases its engine; after a long one it is forgotten."""

    def __init__(
        self,
        visit: Visit,
        opening: Turn,
        output: Path | None,
        live: LegacyCall | None,
        on_end: Callable[[str], None],
    ) -> None:
        self.visit, gateway = visit, visit.gateway
        self.id = gateway.new_session_id()
        self.transcript = LegacyHistory(opening)
        # In full duplex, this takes the transcript's place.
        self.live = live
        # Speech for which the caller named no folder goes with the conversation.
        self._own_output = gateway.media_folder / self.id
        self.output = (output or self._own_output) if opening.speak else None
        # Another caller that looks the same was turned away, and may carry on regardless.
        self.contested = False
        self.round = 0
        self.opened = False
        # Set while it holds no engine and no call is under way.
        self.idle = asyncio.Event()
        self._gateway = gateway
        self._on_end = on_end
        self._began = self._last_call = time.monotonic()
        self._lease: Lease | None = None
        self._lease_stack = AsyncExitStack()
        self._one_call = asyncio.Lock()
        self._work: asyncio.Task[object] | None = None
        self._ended: OmniError | None = None
        self._expiry: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """Around each call: they run one at a time, and idleness counts from the last."""
        async with self._one_call:
            if time.monotonic() - self._began > self._gateway.settings.max_session:
                self.end(session_too_long(self._gateway.settings))
            if self._ended:
                raise self._ended
            if self._expiry:
                self._expiry.cancel()
            self.idle.clear()
            try:
                yield
            finally:
                self._last_call = time.monotonic()
                if not self._ended:
                    self._expiry = asyncio.create_task(self._expire())

    def busy_until(self) -> float:
        return time.monotonic() if self._one_call.locked() else self._last_call

    def hold(self, size: int) -> None:
        if self._ended:
            raise self._ended
        self._gateway.budgets.waiting_room.hold(self, size, self.visit.caller)

    async def lease(self) -> Lease:
        if not self._lease:
            voice = self.live.call.voice if self.live else None
            lease = self.visit.lease_for_session(
                "full_duplex" if self.live else "turn_based", voice
            )
            self._lease = await self._lease_stack.enter_async_context(lease)
        if self._ended:
            await self._release_engine()
            raise self._ended
        return self._lease

    async def step(self, live: LegacyCall, speech_folder: Path | None) -> CallStep:
        chunk = await self._gateway.decode_for_call(live.next_step().chunk)
        lease = await self.lease()
        if not live.is_open:
            live.open(self.visit, lease, speech_folder)
        try:
            with self.working():
                return await live.answer(chunk)
        except OmniError as error:
            self.end(error)  # what the model had heard is gone
            raise

    async def hang_up(self, live: LegacyCall) -> None:
        """The next chunk begins a new call, with the same settings."""
        self.live = LegacyCall(live.call)
        try:
            live.hang_up()
        finally:
            await self._release_engine()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around work that `end` cancels."""
        self._work = asyncio.current_task()
        try:
            yield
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
        for task in filter(None, (self._work, self._expiry)):
            task.cancel()
        if self.live:
            with suppress(OmniError):  # nobody is left to tell
                self.live.hang_up()
        self._expiry = asyncio.create_task(self._release_engine())
        self._gateway.budgets.waiting_room.release(self)
        shutil.rmtree(self._own_output, ignore_errors=True)
        self._on_end(self.id)

    async def _expire(self) -> None:
        settings = self._gateway.settings
        await asyncio.sleep(min(settings.legacy_idle, settings.idle_timeout))
        # A call cannot be replayed, so it keeps its engine to the end.
        if not (self.live and self.live.is_open):
            await self._release_engine()
        await asyncio.sleep(settings.idle_timeout - settings.legacy_idle)
        self.end()

    async def _release_engine(self) -> None:
        self._lease = None
        await self._lease_stack.aclose()
        self.idle.set()

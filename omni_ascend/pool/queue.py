"""Who waits for an engine, and who gets which."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omni_ascend.engine.supervisor import Engine
from omni_ascend.errors import BusyError, OmniError, UnavailableError
from omni_ascend.protocol.turn import Mode
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

OnPosition = Callable[[int], None]


@dataclass(eq=False)
class _Waiter:
    mode: Mode
    granted: asyncio.Future[Engine]
    on_position: OnPosition | None
    # Its engine died under it, perhaps because of it.
    suspect: bool
    position: int = 0


class EngineQueue:
    def __init__(self, engines: Sequence[Engine], settings: Settings) -> None:
        self._engines = engines
        self._settings = settings
        self._waiters: deque[_Waiter] = deque()

    def __len__(self) -> int:
        return len(self._waiters)

    def check_room(self) -> None:
        """Raise at once what a newcomer would be told."""
        if error := self._hopeless():
            raise error
        free = any(engine.driver and not engine.leased for engine in self._engines)
        if len(self) >= self._settings.max_queue + self._soon_free and not free:
            raise BusyError(
                f"The server is busy, and its queue of {self._settings.max_queue} is full "
                "(--max-queue).",
                "Try again shortly.",
                reason=Reason.QUEUE_FULL,
            )

    async def acquire(self, mode: Mode, on_position: OnPosition | None = None) -> Engine:
        self.check_room()
        return await self._wait(mode, on_position, self._waiters.append, suspect=False)

    async def acquire_again(self, mode: Mode, *, suspect: bool) -> Engine:
        """For one who had an engine and lost it: to the head of the queue."""
        return await self._wait(mode, None, self._waiters.appendleft, suspect=suspect)

    def dispatch(self) -> None:
        hopeless = self._hopeless()
        for waiter in list(self._waiters):
            if waiter.granted.done():
                self._waiters.remove(waiter)
            elif hopeless:
                self._waiters.remove(waiter)
                waiter.granted.set_exception(hopeless)
            elif engine := self._choose(waiter):
                self._waiters.remove(waiter)
                engine.acquire()
                waiter.granted.set_result(engine)
        # One whose engine is only being tidied has nobody ahead, and need not hear of a queue.
        for position, waiter in enumerate(self._waiters, 1 - self._soon_free):
            if waiter.on_position and 0 < position != waiter.position:
                waiter.position = position
                waiter.on_position(position)

    async def _wait(
        self,
        mode: Mode,
        on_position: OnPosition | None,
        join: Callable[[_Waiter], None],
        *,
        suspect: bool,
    ) -> Engine:
        granted: asyncio.Future[Engine] = asyncio.get_running_loop().create_future()
        join(_Waiter(mode, granted, on_position, suspect))
        self.dispatch()
        try:
            async with asyncio.timeout(self._settings.max_wait):
                return await granted
        except (asyncio.CancelledError, TimeoutError) as error:
            if not granted.cancelled() and not granted.exception():
                granted.result().release()
            self.dispatch()
            if isinstance(error, TimeoutError):
                raise BusyError(
                    f"No engine came free within {self._settings.max_wait:g} s (--max-wait).",
                    "Try again later.",
                    reason=Reason.QUEUE_TIMEOUT,
                ) from None
            raise

    @property
    def _soon_free(self) -> int:
        return sum(engine.tidying and bool(engine.driver) for engine in self._engines)

    def _choose(self, waiter: _Waiter) -> Engine | None:
        warm = [engine for engine in self._engines if engine.driver]
        alive = [engine for engine in self._engines if engine.state != "failed"]
        if waiter.suspect and len(warm) < min(2, len(alive)):
            return None  # a second crash must not take the last working engine
        # A short wait for an engine in the right mode beats restarting another.
        fitting = [e for e in warm if e.mode == waiter.mode and (e.tidying or not e.leased)]
        return next((engine for engine in fitting or warm if not engine.leased), None)

    def _hopeless(self) -> OmniError | None:
        if alive := [e for e in self._engines if e.state not in ("failed", "stopped")]:
            return alive[0].blocked_by if all(engine.blocked_by for engine in alive) else None
        return UnavailableError(
            "No engine is running.",
            "See `omni-ascend status` on the server.",
            reason=Reason.NO_ENGINE,
        )

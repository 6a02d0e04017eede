"""Hold a full-duplex conversation with one running engine."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from omni_ascend.engine.driver import Driver
from omni_ascend.engine.link import PONG, Socket
from omni_ascend.errors import EngineError, RefusedError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.degeneration import find_degeneration
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.engine_files import CONFIG_ROUTE
from omni_ascend.protocol.events import AudioDelta, Done, Emit, Listening, Metrics, TextDelta
from omni_ascend.protocol.plan import require
from omni_ascend.protocol.session import without_carry_over
from omni_ascend.protocol.tiling import within_one_tile
from omni_ascend.protocol.turn import SILENT_SECOND
from omni_ascend.reasons import Reason

_TEXT_KEPT = 10_000


async def open_call(driver: Driver, call: Call) -> Socket:
    init = wire.call_init(call, driver.capabilities.vocabulary, use_tts=driver.use_tts)
    return await driver.link.open(init)


async def hold_call(
    driver: Driver,
    call: Call,
    on_open: Callable[[Metrics], None],
    next_chunk: Callable[[], Awaitable[Chunk]],
    emit: Emit,
    leave: asyncio.Event,
) -> EngineError | None:
    """Until `leave` is set, or the model's output degenerates: that error is returned."""
    driver.scratch.require_room()
    socket = await open_call(driver, call)
    on_open(socket.metrics)
    duplex = Duplex(driver, call, socket, emit)
    try:
        await duplex.run(next_chunk, leave)
    except (RefusedError, UnavailableError):
        await duplex.close()
        raise
    await duplex.close()
    driver.note_call_ended(duplex.degeneration)
    return duplex.degeneration


class Duplex:
    """Gives every chunk one answer, which the engine alone does not."""

    def __init__(self, driver: Driver, call: Call, socket: Socket, emit: Emit) -> None:
        self._driver = driver
        self._socket = socket
        self._emit = emit
        self._said = ""
        self._has_floor = self._voiced = self._in_lead_in = False
        self._forced_listens_left = call.config.get("force_listen_count", 0)
        # Whether the model is known to listen to the chunk under way.
        self._listens = False
        # Once asked for slices, the engine makes them of every frame that is large enough.
        self._is_slicing = False
        # Set when the model's output stops being language, which ends the call.
        self.degeneration: EngineError | None = None

    async def run(self, next_chunk: Callable[[], Awaitable[Chunk]], leave: asyncio.Event) -> None:
        """Until `leave` is set. Speech goes on arriving between chunks."""
        leaving = asyncio.ensure_future(leave.wait())
        incoming = asyncio.ensure_future(next_chunk())
        try:
            while not leave.is_set() and not self.degeneration:
                await self._relay_until(incoming, leaving)
                if incoming.done() and not leave.is_set():
                    self._driver.scratch.require_room()
                    await self._hear(incoming.result())
                    incoming = asyncio.ensure_future(next_chunk())
        finally:
            leaving.cancel()
            incoming.cancel()

    async def close(self) -> None:
        if self._has_floor:
            # Otherwise the next session starts by finishing this one's speech.
            self._emit = lambda _: None
            await self._step(Chunk(SILENT_SECOND, force_listen=True))
        await self._socket.close()

    async def _relay_until(self, *others: asyncio.Future[Any]) -> None:
        while not any(other.done() for other in others):
            reading = asyncio.ensure_future(self._socket.poll(None))
            await asyncio.wait([reading, *others], return_when=asyncio.FIRST_COMPLETED)
            if not reading.cancel() and (message := reading.result()):
                self._relay(message)

    async def _hear(self, chunk: Chunk) -> None:
        """A chunk that is too long for the engine goes in two steps, and still gets one answer."""
        *lead_in, last = chunk.audio.safe_clips()
        for clip in lead_in:
            self._in_lead_in = True
            await self._step(Chunk(clip, force_listen=True))
            self._in_lead_in = False
        await self._step(replace(chunk, audio=last))

    async def _step(self, chunk: Chunk) -> None:
        require(self._driver.capabilities, speech=False, vision=chunk.frame is not None)
        if chunk.frame and chunk.max_slices:
            self._is_slicing = True
        elif chunk.frame and self._is_slicing:
            chunk = replace(chunk, frame=await asyncio.to_thread(within_one_tile, chunk.frame))
        link = self._driver.link
        config = dict(chunk.config)
        if chunk.force_listen:
            # The input's own flag skips the decode, which delays all later speech by a chunk.
            config["force_listen_count"] = 1
        if config:
            await link.post(CONFIG_ROUTE, config)
        forced_listens = config.get("force_listen_count", self._forced_listens_left)
        self._listens, self._forced_listens_left = forced_listens > 0, forced_listens - 1
        self._has_floor = True  # unless it says that it listens
        await self._socket.send(wire.chunk_input(chunk))
        await self._socket.ping()
        answered = False
        while (message := await self._socket.receive()) is not PONG:
            answered |= self._relay(message)
        if not answered and not self._in_lead_in:
            self._emit(Listening())

    def _relay(self, message: wire.Json) -> bool:
        """Pass an event on. True if it answers a chunk; speech may belong to an earlier one."""
        event = wire.read_event(message)
        if isinstance(event, TextDelta):
            self._said = self._said[-_TEXT_KEPT:] + event.text
            if fault := find_degeneration(self._said):
                cause = phrase("The model's output degenerated into {fault}.", fault=fault)
                self.degeneration = EngineError(
                    cause, "Start a new call.", reason=Reason.DEGENERATE_OUTPUT
                )
        elif isinstance(event, Listening):
            self._said, self._has_floor, self._listens = "", False, True
        elif isinstance(event, Done) and self._listens and not event.text:
            return False  # sent only because an earlier chunk's speech arrived during this one
        elif isinstance(event, AudioDelta) and not self._voiced:
            event, self._voiced = without_carry_over(event), True
        if event and not (self._in_lead_in and isinstance(event, Listening)):
            self._emit(event)
        return event is not None and not isinstance(event, AudioDelta)

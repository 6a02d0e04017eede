"""One supervised process, which the queue sees as an engine for each of its slots."""

import asyncio
from collections.abc import Callable
from typing import Any

from omni_ascend.engine.program import AnyDriver, Program
from omni_ascend.engine.sleeping import SleepingEngine
from omni_ascend.engine.states import State, Trigger
from omni_ascend.engine.supervisor import Engine
from omni_ascend.engine.text.driver import TextDriver
from omni_ascend.engine.text.launch import TextLaunch
from omni_ascend.engine.text.program import TextProgram
from omni_ascend.errors import OmniError
from omni_ascend.protocol.caller import Caller
from omni_ascend.settings import Settings


class TextEngine(SleepingEngine):
    """Supervised like any other. Only its slots are lent."""

    def __init__(
        self,
        launch: TextLaunch,
        settings: Settings,
        program: Program | None = None,
        lack_of_memory: Callable[[], OmniError | None] = lambda: None,
    ) -> None:
        super().__init__(
            "text", launch, settings, program or TextProgram(launch, settings), lack_of_memory
        )
        self.slots = [Slot(self, number) for number in range(launch.slots)]

    @property
    def is_unused(self) -> bool:
        return super().is_unused and all(slot.is_unused for slot in self.slots)

    def _announce(self) -> None:
        for slot in self.slots:
            slot.follow()
        super()._announce()


class Slot(Engine):
    """Lent and wound down on its own. Its loads and its faults are the whole process's."""

    def __init__(self, engine: TextEngine, number: int) -> None:
        super().__init__(f"text-{number}", engine.launch, engine._settings, engine._program)
        self._engine, self._number = engine, number
        # The engine's own driver, of the process that this slot's driver is for.
        self._of_process: AnyDriver | None = None

    def follow(self) -> None:
        engine = self._engine
        self.pid, self.findings, self.last_error = engine.pid, engine.findings, engine.last_error
        self.restarts, self.load_seconds = engine.restarts, engine.load_seconds
        if not (driver := engine.driver):
            self._state = engine.state
        elif driver is not self._of_process:
            assert isinstance(driver, TextDriver)
            self._of_process, self._driver = driver, driver.for_slot(self._number)
            self._state = State.IDLE

    def lease(self, caller: Caller) -> AnyDriver:
        self._engine._start_succeeded = True
        return super().lease(caller)

    def release(self, driver: AnyDriver, work: asyncio.Future[Any] | None = None) -> None:
        super().release(driver, work)
        self._engine.used_at = max(self._engine.used_at, self.used_at)

    async def _restart(self, driver: AnyDriver, error: OmniError) -> OmniError:
        if driver is not self._driver or not self._of_process:
            return error
        return await self._engine._restart(self._of_process, error)

    def _end_process(self, trigger: Trigger, fault: OmniError | None = None) -> None:
        self._engine._end_process(trigger, fault)

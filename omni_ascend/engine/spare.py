"""A second engine for a die: started when another profile is wanted, and stopped when idle."""

import asyncio
import logging
import math
from collections.abc import Callable

from omni_ascend.engine.launch import Launch
from omni_ascend.engine.program import Program
from omni_ascend.engine.states import State, Trigger
from omni_ascend.engine.supervisor import Engine
from omni_ascend.protocol.voices import Profile
from omni_ascend.settings import Settings

_REST_AFTER_FAILURE_SECONDS = 600
logger = logging.getLogger(__name__)


class SpareEngine(Engine):
    is_spare = True

    def __init__(
        self,
        name: str,
        launch: Launch,
        settings: Settings,
        has_memory: Callable[[], bool],
        program: Program | None = None,
    ) -> None:
        super().__init__(name, launch, settings, program)
        self._state = State.SPARE
        self._has_memory = has_memory
        self._wanted = asyncio.Event()

    def reload(self, wanted: Profile) -> None:
        self._wanted.set()
        super().reload(wanted)

    def abandon_load(self) -> None:
        logger.info("Engine %s stops, since nobody waits for its load.", self.name)
        self._end_process(Trigger.DISMISS)

    async def _keep_running(self) -> None:
        while await self._wanted.wait():
            self.last_error = None
            usable = await self._finds_memory()
            while usable and self._state is State.RELOADING:
                usable = not await self._run_once() or self._start_succeeded
            self._wanted.clear()
            self._transition(Trigger.RETIRE)
            if not usable:
                await asyncio.sleep(_REST_AFTER_FAILURE_SECONDS)
            self._transition(Trigger.RESTED)

    async def _finds_memory(self) -> bool:
        try:
            if await asyncio.to_thread(self._has_memory):
                return True
        except Exception as error:
            self.last_error = self._fault_from(error)
        else:
            logger.info("Engine %s does not start: its die lacks the memory.", self.name)
        return False

    def _check_idle(self, seconds: float) -> None:
        if seconds > min(self._settings.spare_idle, self._settings.unload_after or math.inf):
            logger.info("Engine %s stops after %.0f idle seconds.", self.name, seconds)
            self._end_process(Trigger.DISMISS)

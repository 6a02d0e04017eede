"""An engine that gives its die back when it has long been idle, and loads again on demand."""

import asyncio
import logging
from collections.abc import Callable

from omni_ascend.engine.launch import Launch
from omni_ascend.engine.program import Program
from omni_ascend.engine.states import State, Trigger
from omni_ascend.engine.supervisor import Engine
from omni_ascend.errors import OmniError
from omni_ascend.protocol.voices import DEFAULT_PROFILE, Profile
from omni_ascend.settings import Settings

# After a failure to wake, requests get its reason for this long. The next one then tries again.
RETRY_SECONDS = 30
logger = logging.getLogger(__name__)


class SleepingEngine(Engine):
    """It never gives up on waking: another job may have the die for days."""

    def __init__(
        self,
        name: str,
        launch: Launch,
        settings: Settings,
        program: Program | None = None,
        lack_of_memory: Callable[[], OmniError | None] = lambda: None,
    ) -> None:
        super().__init__(name, launch, settings, program)
        self._lack_of_memory = lack_of_memory
        self._wanted = asyncio.Event()

    def reload(self, wanted: Profile) -> None:
        self._wanted.set()
        super().reload(wanted)

    def _check_idle(self, seconds: float) -> None:
        if (most := self._settings.unload_after) and seconds > most:
            logger.info("Engine %s sleeps after %.0f idle seconds.", self.name, seconds)
            self._sleep()

    async def _run_once(self) -> OmniError | None:
        """Sleep is no restart, and a failure to wake no failed start."""
        while True:
            error = await super()._run_once()
            if error and self._state is State.WAKING:
                self._sleep(error)
            if self._state not in (State.ASLEEP, State.WAKING):
                return error
            while await self._wanted.wait() and (lack := await self._find_lack()):
                logger.warning("Engine %s cannot start. %s", self.name, lack)
                self._sleep(lack)
            self.last_error = None

    async def _find_lack(self) -> OmniError | None:
        try:
            return await asyncio.to_thread(self._lack_of_memory)
        except Exception as error:
            return self._fault_from(error)

    def _sleep(self, failure: OmniError | None = None) -> None:
        self._wanted.clear()
        self.profile = DEFAULT_PROFILE
        self.last_error = self.blocked_by = failure
        if failure:
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self._allow_another_try)
        self._end_process(Trigger.SLEEP)

    def _allow_another_try(self) -> None:
        self.blocked_by = None
        self._announce()

"""All that the supervisor needs of the machine: processes, files and the disk."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from omni_ascend.engine import growth, watchdog
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.launch import Launch
from omni_ascend.engine.process import EngineProcess, start_process
from omni_ascend.engine.readiness import Findings, Readiness
from omni_ascend.engine.scratch import Scratch
from omni_ascend.engine.text.driver import TextDriver
from omni_ascend.engine.voice_folder import cache_for
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.host.limits import read_limits
from omni_ascend.protocol.voices import Profile
from omni_ascend.settings import Settings
from omni_ascend.support import disk

AnyDriver = Driver | TextDriver


class Run:
    """One process of an engine."""

    def __init__(
        self,
        process: EngineProcess,
        driver: AnyDriver,
        warm_up: Callable[[Profile], Awaitable[Findings]],
        excuse: Callable[[], None] = lambda: None,
    ) -> None:
        self.pid = process.pid
        self.driver = driver
        self._process = process
        self._warm_up = warm_up
        self._excuse = excuse

    async def load(self, profile: Profile) -> Findings:
        """May be cancelled, if the process is then ended."""
        try:
            findings = await watchdog.watch_load(self._process, self._warm_up(profile))
        except BaseException as error:
            # Otherwise two abandoned loads, or two of a bad voice, would leave the engine mute.
            if profile.voice or not isinstance(error, Exception):
                self._excuse()
            raise
        self._fresh = await asyncio.to_thread(growth.measure, self._process)
        return findings

    async def until(self, ended: Awaitable[object]) -> None:
        """Raises if the process dies first."""
        await watchdog.while_alive(self._process, ended)

    async def explain(self, fault: OmniError) -> OmniError:
        return await watchdog.explain(self._process, fault, loading=False)

    async def check_health(self) -> EngineError | None:
        return await watchdog.check_health(self._process.link)

    async def reason_to_recycle(self) -> str | None:
        now = await asyncio.to_thread(growth.measure, self._process)
        return growth.reason_to_recycle(self._fresh, now, await asyncio.to_thread(read_limits))


class Program:
    def __init__(self, launch: Launch, settings: Settings) -> None:
        self._launch = launch
        self._settings = settings
        self._readiness = Readiness(launch, settings.start_timeout)

    def lack_of_room(self) -> OmniError | None:
        return disk.lack_of_room(self._launch.folder)

    def has_files_for(self, profile: Profile) -> bool:
        cache = cache_for(self._settings, profile.voice)
        return not cache or cache.is_file()

    @asynccontextmanager
    async def start(self, profile: Profile) -> AsyncIterator[Run]:
        launch = replace(self._launch, voice_cache=cache_for(self._settings, profile.voice))
        async with start_process(launch, self._settings.stall_timeout) as process:
            yield self._run_of(launch, process)

    def _run_of(self, launch: Launch, process: EngineProcess) -> Run:
        driver = Driver(process.link, Scratch(launch.scratch), process.output, launch.capabilities)
        warm_up = partial(self._readiness.warm_up, driver, process)
        return Run(process, driver, lambda profile: warm_up(profile.mode), self._readiness.excuse)

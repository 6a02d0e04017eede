"""One engine: the owner of its state, which starts it, lends it, and restarts it with backoff."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from omni_ascend.engine import growth, watchdog
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.launch import Launch
from omni_ascend.engine.link import RETRY_ADVICE, lost
from omni_ascend.engine.process import EngineProcess, start_process
from omni_ascend.engine.readiness import Findings, Readiness
from omni_ascend.engine.scratch import Scratch
from omni_ascend.engine.states import LOADED, TRANSITIONS, State, Trigger
from omni_ascend.engine.voice_folder import cache_for
from omni_ascend.engine.watchdog import WATCH_SECONDS, Result
from omni_ascend.errors import EngineError, OmniError, RefusedError, UnavailableError
from omni_ascend.host.limits import read_limits
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.voices import Profile
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support import disk

_FIRST_PROFILE = Profile("turn_based", "")
_STARTS_ALLOWED = 5
# These causes rarely pass, and each try takes a whole load.
_STARTS_ALLOWED_FOR = {Reason.CPU_FALLBACK: 1, Reason.DEGENERATE_OUTPUT: 3}
_FIRST_BACKOFF_SECONDS = 0.25
# An engine that dies sooner than this after warm-up, untouched by any user, failed to start.
_STABLE_SECONDS = 10

logger = logging.getLogger(__name__)


class Engine:
    is_spare = False

    def __init__(self, name: str, launch: Launch, settings: Settings) -> None:
        self.name = name
        self.launch = launch
        self.profile = _FIRST_PROFILE
        self.pid: int | None = None
        # For any reason; `reloads` counts those that we chose.
        self.restarts = self.reloads = 0
        self.load_seconds = self.used_at = 0.0
        self.last_error: OmniError | None = None
        # Why it cannot be started for now.
        self.blocked_by: OmniError | None = None
        self.findings = Findings()
        # As its latest warm-up found them.
        self.capabilities = launch.capabilities
        # Of the latest turns, for `status`.
        self.first_text_seconds: deque[float] = deque(maxlen=20)
        self.on_change: Callable[[], None] = lambda: None
        self._state = State.STARTING
        self._driver: Driver | None = None
        self._settings = settings
        self._readiness = Readiness(launch, settings.start_timeout)
        # Why the running process must end: a fault, or None if that is our wish.
        self._ending: asyncio.Future[OmniError | None] | None = None
        self._process_gone = asyncio.Event()
        self._winding_down: asyncio.Task[None] | None = None
        self._leak: str | None = None
        self._start_succeeded = False

    @property
    def state(self) -> State:
        return self._state

    @property
    def driver(self) -> Driver | None:
        """Each process has a driver of its own, so an old one shows that a lease was lost."""
        return self._driver if self._state in LOADED else None

    async def run(self) -> None:
        """Until cancelled, or until the engine has failed for good."""
        try:
            await self._keep_running()
        finally:
            self._process_gone.set()
            self._transition(Trigger.STOP)

    async def _keep_running(self) -> None:
        failures = 0
        while True:
            await self._wait_for_room()
            error = await self._run_once()
            if not error or self._start_succeeded:
                failures = 0
            elif error.reason != Reason.DISK_FULL:
                failures += 1
                if failures >= _STARTS_ALLOWED_FOR.get(error.known_reason, _STARTS_ALLOWED):
                    self._give_up(error, failures)
                    return
            if error and not self._start_succeeded:
                await asyncio.sleep(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1))
            self.restarts += 1

    def lease(self, caller: Caller) -> Driver:
        assert self._driver
        self._driver.caller = caller
        self._start_succeeded = True
        self._transition(Trigger.LEASE)
        return self._driver

    def release(self, driver: Driver, work: asyncio.Future[Any] | None = None) -> None:
        """Instant. The engine becomes idle once `work` has wound down and it is really free."""
        if driver is self.driver:
            self.used_at = time.monotonic()
            self._transition(Trigger.RELEASE)
            self._winding_down = asyncio.create_task(self._wind_down(driver, work))

    def has_files_for(self, wanted: Profile) -> bool:
        cache = cache_for(self._settings, wanted.voice)
        return not cache or cache.is_file()

    def reload(self, wanted: Profile) -> None:
        if not self.has_files_for(self.profile):
            self.profile = _FIRST_PROFILE  # its voice has been removed
        self.profile = self.profile.changed_for(wanted)
        if self._state is State.IDLE:
            self.reloads += 1
        mode, name = self.profile.mode, self.profile.voice_name
        voice = f" in the voice {name}" if name else ""
        logger.info("Engine %s loads to serve %s sessions%s.", self.name, mode, voice)
        self._end_process(Trigger.RELOAD)

    async def guard(self, driver: Driver, work: Awaitable[Result]) -> Result:
        """Anything but a refusal leaves the engine in an unknown state, so it is restarted."""
        try:
            return await work
        except (RefusedError, UnavailableError):
            raise
        except EngineError as error:
            raise await self._restart(driver, error) from None
        except Exception as error:
            if driver is not self.driver:
                raise lost() from error
            failure = EngineError(f"The turn failed inside the gateway: {error!r}.")
            raise await self._restart(driver, failure) from error

    async def _wind_down(self, driver: Driver, work: asyncio.Future[Any] | None) -> None:
        if work:
            await asyncio.wait([work])
        if driver is self.driver:
            with suppress(OmniError):  # nobody is left to tell
                await self.guard(driver, driver.wind_down())
        if driver is self.driver and not self._recycle():
            self._transition(Trigger.WOUND_DOWN)

    async def _restart(self, driver: Driver, error: OmniError) -> OmniError:
        """Return the best account of the fault: after a crash, the one from the exit and log."""
        if driver is self.driver:
            self._end_process(Trigger.FAULT, error)
        if driver is self._driver:
            await self._process_gone.wait()
        crashed = error.reason == Reason.ENGINE_CRASHED
        return self.last_error if crashed and self.last_error else error

    async def _wait_for_room(self) -> None:
        while error := disk.lack_of_room(self.launch.folder):
            if not self.blocked_by:
                logger.warning("Engine %s cannot start. %s", self.name, error)
                self.blocked_by = self.last_error = error
                self._transition(Trigger.FAULT)
            await asyncio.sleep(WATCH_SECONDS)
        self.blocked_by = None

    async def _run_once(self) -> OmniError | None:
        """Return why this process ended, or None if that was our wish."""
        launch = replace(self.launch, voice_cache=cache_for(self._settings, self.profile.voice))
        self._start_succeeded, self._process_gone = False, asyncio.Event()
        error: OmniError | None = None
        try:
            async with start_process(launch, self._settings.stall_timeout) as process:
                self.pid = process.pid
                await self._serve(process)
        except OmniError as failure:
            error = failure
        except OSError as failure:
            error = EngineError(f"Cannot start the engine: {failure}.", "Check the disk space.")
        self.pid = self._driver = None
        if error:
            if not self._start_succeeded:
                # Staying in a profile that will not load would let one request end the server.
                self.profile = _FIRST_PROFILE
            logger.warning("Engine %s: %s", self.name, error.cause)
            self.last_error = error
            self._transition(Trigger.FAULT)
        self._process_gone.set()
        return error

    async def _serve(self, process: EngineProcess) -> None:
        """Warm it up, and lend it until it must end. Raises unless that was our wish."""
        began = time.monotonic()
        scratch = Scratch(self.launch.scratch)
        driver = Driver(process.link, scratch, process.output, self.launch.capabilities)
        warming_up = self._readiness.warm_up(driver, process, self.profile.mode)
        findings = await watchdog.watch_load(process, warming_up)
        if findings.speech_problem and (name := self.profile.voice_name):
            # Were it to run on without speech, one bad voice would silence the others too.
            cause = f"The engine cannot load the voice {name}."
            raise RefusedError(cause, findings.speech_problem, reason=Reason.VOICE_UNUSABLE)
        self.findings, self.capabilities = findings, driver.capabilities
        for warning in self.findings.warnings:
            logger.warning("Engine %s: %s", self.name, warning)
        self._ending = asyncio.get_running_loop().create_future()
        self._driver, self._leak = driver, None
        self.load_seconds = time.monotonic() - began
        self._transition(Trigger.LOADED)
        watching = asyncio.create_task(self._watch(process))
        try:
            fault = await watchdog.while_alive(process, self._ending)
        except EngineError as error:
            fault = error
        finally:
            watching.cancel()
            if self._state in LOADED:
                self._transition(Trigger.FAULT)
        if fault:
            raise await watchdog.explain(process, fault, loading=False)

    async def _watch(self, process: EngineProcess) -> None:
        born, fresh = time.monotonic(), growth.measure(process)
        while self._state in LOADED:
            await asyncio.sleep(WATCH_SECONDS)
            if (frozen := await watchdog.check_health(process.link)) and self._state in LOADED:
                self._end_process(Trigger.FAULT, frozen)
            self._start_succeeded |= time.monotonic() - born > _STABLE_SECONDS
            self._leak = growth.reason_to_recycle(fresh, growth.measure(process), read_limits())
            if self._state is State.IDLE and not self._recycle():
                self._check_idle(time.monotonic() - max(born, self.used_at))

    def _check_idle(self, seconds: float) -> None:
        """An ordinary engine stays, however long it is idle."""

    def _recycle(self) -> bool:
        if self._leak:
            logger.warning("Engine %s is recycled: %s.", self.name, self._leak)
            self._end_process(Trigger.FAULT)
        return bool(self._leak)

    def _end_process(self, trigger: Trigger, error: OmniError | None = None) -> None:
        if self._ending and not self._ending.done():
            self._ending.set_result(error)
        self._transition(trigger)

    def _give_up(self, error: OmniError, failures: int) -> None:
        if error.reason != Reason.CPU_FALLBACK:
            fix = error.fix.replace(RETRY_ADVICE, "") or "Run `omni-ascend doctor`."
            self.last_error = EngineError(
                f"Gave up after {failures} failed starts in a row. {error.cause}",
                f"{fix} `omni-ascend logs` has the engine's output.",
                reason=Reason.CRASH_LOOP,
            )
        self._transition(Trigger.GIVE_UP)

    def _transition(self, trigger: Trigger) -> None:
        self._state = TRANSITIONS[trigger][self._state]
        self.on_change()

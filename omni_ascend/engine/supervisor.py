"""One engine: the owner of its state, which starts it, lends it, and restarts it with backoff."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from omni_ascend.engine.launch import Launch
from omni_ascend.engine.link import RETRY_ADVICE, lost
from omni_ascend.engine.program import AnyDriver, Program, Run
from omni_ascend.engine.readiness import Findings
from omni_ascend.engine.states import LOADED, TRANSITIONS, State, Trigger
from omni_ascend.engine.voice_folder import voice_gone
from omni_ascend.engine.watchdog import WATCH_SECONDS, Result
from omni_ascend.errors import EngineError, OmniError, RefusedError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.voices import DEFAULT_PROFILE, Profile
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support.clock import loop_time

_STARTS_ALLOWED = 5
# These causes rarely pass, and each try takes a whole load.
_STARTS_ALLOWED_FOR = {Reason.CPU_FALLBACK: 1, Reason.DEGENERATE_OUTPUT: 3}
_FIRST_BACKOFF_SECONDS = 0.25
# An engine that dies sooner than this after warm-up, untouched by any user, failed to start.
_STABLE_SECONDS = 10

logger = logging.getLogger(__name__)


class Engine:
    is_spare = False

    def __init__(
        self, name: str, launch: Launch, settings: Settings, program: Program | None = None
    ) -> None:
        self.name = name
        self.launch = launch
        # Its voice is None while the one that it was to load is unusable.
        self.profile = DEFAULT_PROFILE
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
        self._driver: AnyDriver | None = None
        self._settings = settings
        self._program = program or Program(launch, settings)
        self._must_end = asyncio.Event()
        # Why the running process must end, unless that is our wish.
        self._fault: OmniError | None = None
        self._is_warming_up = False
        self._process_gone = asyncio.Event()
        self._winding_down: asyncio.Task[None] | None = None
        self._leak: str | None = None
        self._start_succeeded = False

    @property
    def state(self) -> State:
        return self._state

    @property
    def driver(self) -> AnyDriver | None:
        """Each process has a driver of its own, so an old one shows that a lease was lost."""
        return self._driver if self._state in LOADED else None

    @property
    def holder(self) -> Caller | None:
        return self._driver.caller if self._driver and self._state is State.LEASED else None

    @property
    def is_unused(self) -> bool:
        return self._state is State.IDLE

    @property
    def can_change_its_load(self) -> bool:
        """Whether `reload` and `abandon_load` may cut short the load under way."""
        return self._is_warming_up and self._state is not State.STARTING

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

    def lease(self, caller: Caller) -> AnyDriver:
        assert self._driver
        self._driver.caller = caller
        self._start_succeeded = True
        self._transition(Trigger.LEASE)
        return self._driver

    def release(self, driver: AnyDriver, work: asyncio.Future[Any] | None = None) -> None:
        """Instant. The engine becomes idle once `work` has wound down and it is really free."""
        if driver is self.driver:
            self.used_at = loop_time()
            self._transition(Trigger.RELEASE)
            self._winding_down = asyncio.create_task(self._wind_down(driver, work))

    def obstacle_to_loading(self, wanted: Profile) -> OmniError | None:
        """To ask before `reload`, which stops a working engine."""
        return self._program.lack_of_room() if self._program.has_files_for(wanted) else voice_gone()

    def abandon_load(self) -> None:
        """Whoever wanted the load under way has left."""
        if self.profile != DEFAULT_PROFILE and not self._program.lack_of_room():
            self.reload(DEFAULT_PROFILE)

    def reload(self, wanted: Profile) -> None:
        self.profile = wanted.loaded
        if self._state not in (State.SPARE, State.ASLEEP):
            self.reloads += 1
        mode, name = self.profile.mode, self.profile.voice_name
        voice = phrase(" in the voice {name}", name=name) if name else ""
        logger.info("Engine %s loads to serve %s sessions%s.", self.name, mode, voice)
        self._end_process(Trigger.RELOAD)

    async def guard(self, driver: AnyDriver, work: Awaitable[Result]) -> Result:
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
            failure = EngineError(
                phrase("The turn failed inside the gateway: {error!r}.", error=error)
            )
            raise await self._restart(driver, failure) from error

    async def _wind_down(self, driver: AnyDriver, work: asyncio.Future[Any] | None) -> None:
        with self._as_a_fault_of(driver):
            if work:
                await asyncio.wait([work])
            if driver is self.driver:
                with suppress(OmniError):  # nobody is left to tell
                    await self.guard(driver, driver.wind_down())
            if driver is self.driver and not self._recycle():
                self._transition(Trigger.WOUND_DOWN)

    @contextmanager
    def _as_a_fault_of(self, driver: AnyDriver) -> Iterator[None]:
        """For a task that nobody awaits: were it to die, the engine would be stuck or unwatched."""
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            fault = self._fault_from(error)
            if driver is self.driver:
                self._end_process(Trigger.FAULT, fault)

    def _fault_from(self, error: BaseException) -> OmniError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from error
        if isinstance(error, OmniError):
            return error
        if isinstance(error, OSError) and not self._driver:
            return EngineError(
                phrase("Cannot start the engine: {error}.", error=error), "Check the disk space."
            )
        logger.error("Engine %s met an unexpected error.", self.name, exc_info=error)
        return EngineError(
            phrase("Supervising the engine failed inside the gateway: {error!r}.", error=error)
        )

    async def _restart(self, driver: AnyDriver, error: OmniError) -> OmniError:
        """Return the best account of the fault: after a crash, the one from the exit and log."""
        if driver is self.driver:
            self._end_process(Trigger.FAULT, error)
        if driver is self._driver:
            await self._process_gone.wait()
        crashed = error.reason == Reason.ENGINE_CRASHED
        return self.last_error if crashed and self.last_error else error

    async def _wait_for_room(self) -> None:
        while error := self._program.lack_of_room():
            if not self.blocked_by:
                logger.warning("Engine %s cannot start. %s", self.name, error)
                self.blocked_by = self.last_error = error
                self._transition(Trigger.FAULT)
            await asyncio.sleep(WATCH_SECONDS)
        self.blocked_by = None

    async def _run_once(self) -> OmniError | None:
        """Return why this process ended, or None if that was our wish."""
        self._must_end, self._process_gone, self._fault = asyncio.Event(), asyncio.Event(), None
        self._start_succeeded, self.profile = False, self.profile.loaded
        error: OmniError | None = None
        try:
            await self._wait_for_room()
            async with self._program.start(self.profile) as run:
                self.pid = run.pid
                if await self._load(run):
                    await self._lend(run)
        except (Exception, asyncio.CancelledError) as failure:
            error = self._fault_from(failure)
        self.pid = self._driver = None
        if self._must_end.is_set() and not self._fault:
            error = None  # how it went is nothing to the load that follows
        if error:
            if not self._start_succeeded:
                # Staying in a profile that will not load would let one request end the server.
                self.profile = DEFAULT_PROFILE
            logger.warning("Engine %s: %s", self.name, error.cause)
            self.last_error = error
            self._transition(Trigger.FAULT)
        self._process_gone.set()
        return error

    async def _load(self, run: Run) -> bool:
        """False if the load was cut short."""
        began = loop_time()
        loading = asyncio.create_task(run.load(self.profile))
        loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        ended = asyncio.create_task(self._must_end.wait())
        self._is_warming_up = True
        try:
            await asyncio.wait([loading, ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._is_warming_up = False
            loading.cancel()
            ended.cancel()
        if self._must_end.is_set():
            await asyncio.wait([loading])
            return False
        self._note_findings(loading.result(), run.driver)
        self.load_seconds = loop_time() - began
        return True

    def _note_findings(self, findings: Findings, driver: AnyDriver) -> None:
        if findings.speech_problem and self.capabilities.speech and self.profile.voice:
            # It can still write, which spares others a second load. Speech needs another profile.
            cause = phrase(
                "The engine cannot load the voice {voice_name}.", voice_name=self.profile.voice_name
            )
            logger.warning("Engine %s: %s", self.name, cause)
            self.last_error = RefusedError(
                cause, findings.speech_problem, reason=Reason.VOICE_UNUSABLE
            )
            self.profile = Profile(self.profile.mode, None)
            return
        # Only a load for turns tries the recipe.
        tried = driver.capabilities if self.profile.mode == "turn_based" else self.capabilities
        self.findings = findings
        self.capabilities = replace(driver.capabilities, recipe=tried.recipe)
        for warning in findings.warnings:
            logger.warning("Engine %s: %s", self.name, warning)

    async def _lend(self, run: Run) -> None:
        """Until the process must end. Raises unless that was our wish."""
        self._driver, self._leak = run.driver, None
        self._transition(Trigger.LOADED)
        watching = asyncio.create_task(self._watch(run))
        try:
            await run.until(self._must_end.wait())
        except (Exception, asyncio.CancelledError) as error:
            fault = self._fault_from(error)
            if self._state in LOADED:
                self._end_process(Trigger.FAULT, fault)
        finally:
            watching.cancel()
        if self._fault:
            raise await run.explain(self._fault)

    async def _watch(self, run: Run) -> None:
        born = loop_time()
        with self._as_a_fault_of(run.driver):
            while self._state in LOADED:
                await asyncio.sleep(WATCH_SECONDS)
                if frozen := await run.check_health():
                    raise frozen
                self._start_succeeded |= loop_time() - born > _STABLE_SECONDS
                self._leak = await run.reason_to_recycle()
                if self.is_unused and not self._recycle():
                    self._check_idle(loop_time() - max(born, self.used_at))

    def _check_idle(self, seconds: float) -> None:
        """An ordinary engine stays, however long it is idle."""

    def _recycle(self) -> bool:
        if not self._leak or self._program.lack_of_room():
            return False
        logger.warning("Engine %s is recycled: %s.", self.name, self._leak)
        self._end_process(Trigger.RECYCLE)
        return True

    def _end_process(self, trigger: Trigger, fault: OmniError | None = None) -> None:
        self._fault, self._is_warming_up = fault, False
        self._must_end.set()
        self._transition(trigger)

    def _give_up(self, error: OmniError, failures: int) -> None:
        if error.reason != Reason.CPU_FALLBACK:
            fix = error.fix.replace(RETRY_ADVICE, "") or "Run `omni-ascend doctor`."
            self.last_error = EngineError(
                phrase(
                    "Gave up after {failures} failed starts in a row. {cause}",
                    failures=failures,
                    cause=error.cause,
                ),
                f"{fix} `omni-ascend logs` has the engine's output.",
                reason=Reason.CRASH_LOOP,
            )
        self._transition(Trigger.GIVE_UP)

    def _transition(self, trigger: Trigger) -> None:
        self._state = TRANSITIONS[trigger][self._state]
        self._announce()

    def _announce(self) -> None:
        try:
            self.on_change()
        except Exception:
            logger.exception("Engine %s met an unexpected error.", self.name)

"""Keep one engine alive: start it, watch it, and restart it with backoff.

starting -> ready -> restarting -> ready ...     after a crash, a fault or a change of mode
starting, restarting -> failed                   a crash loop, or a cause that will not pass
any -> stopped
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from omni_ascend.engine import growth
from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.launch import Launch
from omni_ascend.engine.link import RETRY_ADVICE, Link
from omni_ascend.engine.log import RotatingLog
from omni_ascend.engine.process import EngineProcess
from omni_ascend.engine.readiness import Findings, Readiness
from omni_ascend.engine.scratch import Scratch
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.host.limits import read_limits
from omni_ascend.protocol.turn import Mode
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support import disk

State = Literal["starting", "ready", "restarting", "failed", "stopped"]
Result = TypeVar("Result")

MAX_FAILURES_IN_A_ROW = 5
# Damaged answers rarely pass, and each try takes a whole load.
_MAX_DAMAGED_IN_A_ROW = 3
_FIRST_BACKOFF_SECONDS = 0.25
# An engine that dies sooner than this after warm-up, untouched by any user, failed to start.
_STABLE_SECONDS = 10
_WATCH_SECONDS = 1
# Its HTTP threads answer even while the model works, so this much silence means it is frozen.
_FROZEN_SECONDS = 15
_SUSPENDED_SECONDS = 5
# A broken connection is noticed before the exit that broke it.
_EXIT_GRACE_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Engine:
    def __init__(self, name: str, launch: Launch, settings: Settings) -> None:
        self.name = name
        self.launch = launch
        self.state: State = "starting"
        self.mode: Mode = "turn_based"
        self.pid: int | None = None
        self.restarts = 0
        self.last_error: OmniError | None = None
        # Why it cannot be started for now.
        self.blocked_by: OmniError | None = None
        self.findings = Findings()
        # Only while the state is ready.
        self.driver: Driver | None = None
        self.leased = False
        # Its user has left, and it will be free as soon as it has wound down.
        self.tidying = False
        self.switching = False
        self.on_change: Callable[[], None] = lambda: None
        self._settings = settings
        self._readiness = Readiness(launch, settings.start_timeout)
        self._changed = asyncio.Event()
        self._verdict: asyncio.Future[OmniError | None] | None = None
        self._recycle_reason: str | None = None
        self._proven = False

    async def run(self) -> None:
        """Until cancelled, or until the engine has failed for good."""
        log = RotatingLog(self.launch.log)
        failures = 0
        try:
            while True:
                self._proven = False
                await self._wait_for_room()
                error = await self._live_once(log)
                failures = 0 if self._proven or not error else failures + 1
                if error and error.reason == Reason.DISK_FULL:
                    failures = 1
                if error and failures >= _failures_allowed(error):
                    self._give_up(error, failures)
                    return
                if failures:
                    await asyncio.sleep(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1))
                self.restarts += 1
        finally:
            log.close()
            if self.state != "failed":
                self._enter("stopped")

    def acquire(self) -> None:
        self.leased = self._proven = True

    def release(self) -> None:
        self.leased = self.tidying = False
        self._recycle_if_due()
        self.on_change()

    async def condemn(self, driver: Driver, error: OmniError) -> OmniError:
        """Restart the engine that `driver` belongs to. Return the best account of the fault."""
        if driver is self.driver:
            self._end_life(error)
        while self._verdict and self._verdict.done() and self.state != "stopped":
            await self._changed.wait()
        return (
            self.last_error if error.reason == Reason.ENGINE_CRASHED and self.last_error else error
        )

    async def switch(self, mode: Mode) -> None:
        """Restart in `mode`: freeing the models in a running engine crashes it on CANN."""
        if mode != self.mode:
            logger.info("Engine %s restarts to serve %s sessions.", self.name, mode)
            self.mode, self.switching = mode, True
            self._end_life(None)
        while self.switching and self.state == "restarting":
            await self._changed.wait()
        if mode != self.mode and self.last_error:
            raise self.last_error

    async def _wait_for_room(self) -> None:
        while error := disk.lack_of_room(self.launch.folder):
            if not self.blocked_by:
                logger.warning("Engine %s cannot start. %s", self.name, error)
                self.blocked_by = self.last_error = error
                self._enter(self.state)
            await asyncio.sleep(_WATCH_SECONDS)
        self.blocked_by = None

    async def _live_once(self, log: RotatingLog) -> OmniError | None:
        """Return why this process ended, or None if that was our wish."""
        process = EngineProcess(self.launch, log)
        error: OmniError | None
        try:
            async with Link(process.port, self._settings.stall_timeout) as link, process:
                self.pid = process.pid
                error = await self._serve(process, link)
        except OmniError as failure:
            error = failure
        except OSError as failure:
            error = EngineError(f"Cannot start the engine: {failure}.", "Check the disk space.")
        self.pid = self._verdict = None
        if error:
            if not self._proven:
                # Were it to stay in a mode that will not load, one request could end the server.
                self.mode = "turn_based"
            self.last_error, self.switching = error, False
            logger.warning("Engine %s: %s", self.name, error.cause)
        self._enter(self.state)
        return error

    async def _serve(self, process: EngineProcess, link: Link) -> OmniError | None:
        scratch = Scratch(self.launch.scratch)
        driver = Driver(link, scratch, process.output, self.launch.capabilities)
        try:
            establishing = self._readiness.establish(driver, process, self.mode)
            self.findings = await _unless_exit(process, establishing)
        except EngineError as error:
            return await _account(process, error, loading=True)
        for warning in self.findings.warnings:
            logger.warning("Engine %s: %s", self.name, warning)
        self._verdict = asyncio.get_running_loop().create_future()
        self._recycle_reason = None
        self._proven |= self.leased
        self.driver, self.switching = driver, False
        self._enter("ready")
        watching = asyncio.create_task(self._watch(process, link))
        verdict: OmniError | None
        try:
            verdict = await _unless_exit(process, self._verdict)
        except EngineError as error:
            verdict = error
        finally:
            watching.cancel()
            self._end_life(None)
        return verdict and await _account(process, verdict, loading=False)

    async def _watch(self, process: EngineProcess, link: Link) -> None:
        born, fresh = time.monotonic(), growth.measure(process)
        limit = min(_FROZEN_SECONDS, self._settings.stall_timeout)
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            asked = time.monotonic()
            if not await link.answers(limit) and time.monotonic() - asked >= limit:
                cause = f"The engine froze: it did not answer for {limit:g} s."
                self._end_life(EngineError(cause, RETRY_ADVICE, reason=Reason.ENGINE_STALLED))
                return
            self._proven |= time.monotonic() - born > _STABLE_SECONDS
            now = growth.measure(process)
            self._recycle_reason = growth.reason_to_recycle(fresh, now, read_limits())
            self._recycle_if_due()

    def _recycle_if_due(self) -> None:
        if self._recycle_reason and self.driver and not self.leased:
            logger.warning("Engine %s is recycled: %s.", self.name, self._recycle_reason)
            self._end_life(None)

    def _end_life(self, error: OmniError | None) -> None:
        if self._verdict and not self._verdict.done():
            self._verdict.set_result(error)
        if self.driver:
            self.driver = None
            self._enter("restarting")

    def _give_up(self, error: OmniError, failures: int) -> None:
        if error.reason != Reason.CPU_FALLBACK:
            fix = error.fix.replace(RETRY_ADVICE, "") or "Run `omni-ascend doctor`."
            self.last_error = EngineError(
                f"Gave up after {failures} failed starts in a row. {error.cause}",
                f"{fix} `omni-ascend logs` has the engine's output.",
                reason=Reason.CRASH_LOOP,
            )
        self._enter("failed")

    def _enter(self, state: State) -> None:
        self.state = state
        self._changed.set()
        self._changed = asyncio.Event()
        self.on_change()


def _failures_allowed(error: OmniError) -> int:
    return {Reason.CPU_FALLBACK: 1, Reason.DEGENERATE_OUTPUT: _MAX_DAMAGED_IN_A_ROW}.get(
        error.known_reason, MAX_FAILURES_IN_A_ROW
    )


async def _unless_exit(process: EngineProcess, work: Awaitable[Result]) -> Result:
    """The result of `work`, if the process neither exits nor stays suspended meanwhile."""
    working, exiting = asyncio.ensure_future(work), asyncio.ensure_future(process.wait())
    suspended_for = 0
    try:
        while not working.done() and not exiting.done():
            await asyncio.wait(
                [working, exiting], timeout=_WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            suspended_for = suspended_for + _WATCH_SECONDS if process.suspended else 0
            if suspended_for >= _SUSPENDED_SECONDS:
                cause = "The engine was suspended by a signal."
                raise EngineError(cause, RETRY_ADVICE, reason=Reason.ENGINE_STALLED)
        if working.done():
            return working.result()
        raise EngineError("The engine exited.", reason=Reason.ENGINE_CRASHED)
    finally:
        working.cancel()
        exiting.cancel()


async def _account(process: EngineProcess, error: OmniError, *, loading: bool) -> OmniError:
    """Add the exit status and what the log says. Only a load's log is free of users' words."""
    if error.reason in (Reason.CPU_FALLBACK, Reason.DEGENERATE_OUTPUT):
        return error
    cause, fix = error.cause, error.fix
    if error.reason == Reason.ENGINE_CRASHED:
        try:
            cause = f"The engine {await asyncio.wait_for(process.wait(), _EXIT_GRACE_SECONDS)}."
        except TimeoutError:
            cause = "The engine dropped its connection."
        fix = RETRY_ADVICE
    log = process.output.text()
    if found := diagnose(log):
        cause, fix = f"{cause} {found.cause}", found.fix
    elif loading and log.strip():
        cause += f" Its last words: {log.strip().splitlines()[-1][:300]}"
    return EngineError(cause, fix, reason=error.reason)

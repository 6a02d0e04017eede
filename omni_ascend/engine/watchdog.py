"""Notice an engine that has died or frozen, and say what happened to it."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.engine.link import RETRY_ADVICE, Link
from omni_ascend.engine.process import EngineProcess
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.phrases import joined, phrase
from omni_ascend.reasons import Reason

Result = TypeVar("Result")
WATCH_SECONDS = 1
# Its HTTP threads answer even while the model works, so this much silence means it is frozen.
_FROZEN_SECONDS = 15
_SUSPENDED_SECONDS = 5
# A broken connection is noticed before the exit that broke it.
_EXIT_GRACE_SECONDS = 0.5


async def check_health(link: Link) -> EngineError | None:
    limit, asked = min(_FROZEN_SECONDS, link.stall_timeout), time.monotonic()
    if await link.answers(limit) or time.monotonic() - asked < limit:
        return None
    cause = phrase("The engine froze: it did not answer for {limit:g} s.", limit=limit)
    return EngineError(cause, RETRY_ADVICE, reason=Reason.ENGINE_STALLED)


async def while_alive(process: EngineProcess, work: Awaitable[Result]) -> Result:
    """The result of `work`, if the process neither exits nor stays suspended meanwhile."""
    working, exiting = asyncio.ensure_future(work), asyncio.ensure_future(process.wait())
    suspended_for = 0
    try:
        while True:
            ended, _ = await asyncio.wait(
                [working, exiting], timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if ended:
                break
            suspended_for = suspended_for + WATCH_SECONDS if await process.is_suspended() else 0
            if suspended_for >= _SUSPENDED_SECONDS:
                cause = "The engine was suspended by a signal."
                raise EngineError(cause, RETRY_ADVICE, reason=Reason.ENGINE_STALLED)
        if working.done():
            return working.result()
        raise EngineError("The engine exited.", reason=Reason.ENGINE_CRASHED)
    finally:
        working.cancel()
        exiting.cancel()


async def watch_load(process: EngineProcess, load: Awaitable[Result]) -> Result:
    try:
        return await while_alive(process, load)
    except EngineError as error:
        raise await explain(process, error, loading=True) from None


async def explain(process: EngineProcess, error: OmniError, *, loading: bool) -> OmniError:
    """Add the exit status and what the log says. Only a load's log is free of users' words."""
    if error.reason in (Reason.CPU_FALLBACK, Reason.DEGENERATE_OUTPUT):
        return error
    cause, fix = error.cause, error.fix
    if error.reason == Reason.ENGINE_CRASHED:
        try:
            cause = phrase(
                "The engine {ending}.",
                ending=await asyncio.wait_for(process.wait(), _EXIT_GRACE_SECONDS),
            )
        except TimeoutError:
            cause = "The engine dropped its connection."
        fix = RETRY_ADVICE
    log = process.output.text()
    if found := diagnose(log):
        cause, fix = joined(" ", [cause, found.cause]), found.fix
    elif loading and log.strip():
        cause += phrase(" Its last words: {line}", line=log.strip().splitlines()[-1][:300])
    return EngineError(cause, fix, reason=error.reason)

"""All work on clients' schemas, in one long-lived process that ends when a job takes too long.

In a thread, one pattern that backtracks, or is only slow to compile, would freeze the server.
"""

import atexit
import hashlib
import json
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.limits.decoder import Decoder
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

# Of processor time, so that a busy machine refuses nothing more than an idle one.
_READ_SECONDS = 2
_CHECK_SECONDS = 1
_MOST_REMEMBERED = 1024


@dataclass(frozen=True)
class SchemaReport:
    # Why it cannot be used, as the rest of a sentence that names it. It quotes nothing of it.
    problem: str | None = None
    # The paths of keywords that will not be checked.
    skipped: tuple[str, ...] = ()


_UNREADABLE = SchemaReport("is not a valid JSON Schema.")


class SchemaWorker:
    """Started by its first job. Callers take turns, and it ends with the process that owns it."""

    def __init__(self) -> None:
        self._turns = Decoder(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._reports: dict[tuple[Caller, bytes], SchemaReport] = {}
        atexit.register(self.stop)

    async def read(self, caller: Caller, schemas: Sequence[Json]) -> list[SchemaReport]:
        """For schemas that `schema_problem` has passed. Apps send the same with every message."""
        keys = [(caller, hashlib.sha256(json.dumps(each).encode()).digest()) for each in schemas]
        reports = {key: self._reports[key] for key in keys if key in self._reports}
        new = {key: (each,) for key, each in zip(keys, schemas, strict=True) if key not in reports}
        found = await self._run(caller, "read", list(new.values()), _READ_SECONDS)
        if found is None:
            problem = phrase(
                "cannot be read within {seconds} s. Simplify the patterns.", seconds=_READ_SECONDS
            )
            return [reports.get(key, SchemaReport(problem)) for key in keys]
        for key, skipped in zip(new, found, strict=True):
            reports[key] = _UNREADABLE if skipped is None else SchemaReport(None, tuple(skipped))
        if len(self._reports) > _MOST_REMEMBERED:
            self._reports.clear()
        self._reports |= reports
        return [reports[key] for key in keys]

    async def conform(
        self, caller: Caller, pairs: Sequence[tuple[Json, object]], *, may_mend: bool = False
    ) -> list[tuple[str | None, str | None]]:
        """For each schema and value: where they part, and the value's JSON if it was mended."""
        jobs = [(*pair, may_mend) for pair in pairs]
        found = await self._run(caller, "conform", jobs, _CHECK_SECONDS)
        if found is None or None in found:
            raise RefusedError(
                phrase(
                    "The reply cannot be checked against the schema within {seconds} s.",
                    seconds=_CHECK_SECONDS,
                ),
                "Simplify the schema's patterns and references.",
                reason=Reason.SCHEMA_TOO_COMPLEX,
            )
        return [(mismatch, mended) for mismatch, mended in found]

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Closing its input may find the pipe broken.
            with suppress(BrokenPipeError), process:
                process.kill()

    async def _run(
        self, caller: Caller, function: str, jobs: Sequence[object], seconds: float
    ) -> list[Any] | None:
        """None if the time ran out, and None for each job that failed."""
        if not jobs:
            return []
        return await self._turns.run(caller, partial(self._ask, [function, jobs, seconds]))

    def _ask(self, request: object) -> list[Any] | None:
        if not self._process or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        process = self._process
        assert process.stdin
        assert process.stdout
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        if answer := process.stdout.readline():
            found: list[Any] | None = json.loads(answer)
            return found
        # A signal is the timer's, or comes of a pattern that used up the stack or the memory.
        if (code := process.wait()) >= 0:
            raise subprocess.CalledProcessError(code, process.args)
        return None


SCHEMA_WORKER = SchemaWorker()


def _attempt(function: Callable[..., object], arguments: list[object]) -> object:
    try:
        return function(*arguments)
    except Exception:  # a reference to itself, or something that the libraries trust unchecked
        return None


def _main() -> None:
    from omni_ascend.protocol.tools.conforming import conform
    from omni_ascend.protocol.tools.schemas import skipped_keywords

    functions: dict[str, Callable[..., object]] = {"read": skipped_keywords, "conform": conform}
    for line in sys.stdin.buffer:
        function, jobs, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        found = [_attempt(functions[function], arguments) for arguments in jobs]
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        sys.stdout.write(json.dumps(found) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    _main()

"""All work on clients' schemas, in one long-lived process that ends when a job takes too long.

In a thread, one pattern that backtracks, or is only slow to compile, would freeze the server.
"""

import atexit
import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.limits.decoder import Decoder
from omni_ascend.protocol.caller import Caller
from omni_ascend.reasons import Reason

# Of processor time, so that a busy machine refuses nothing more than an idle one.
_READ_SECONDS = 2
_CHECK_SECONDS = 1

_Findings = list[str | None]


class SchemaWorker:
    """Started by its first job. Callers take turns, and it ends with the process that owns it."""

    def __init__(self) -> None:
        self._turns = Decoder(1)
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    async def find_problems(self, caller: Caller, schemas: Sequence[object]) -> _Findings:
        """For each schema, why it cannot be used, as the rest of a sentence that names it."""
        jobs = [(schema,) for schema in schemas]
        found = await self._run(caller, "schema_problem", jobs, _READ_SECONDS)
        too_slow = f"cannot be read within {_READ_SECONDS} s. Simplify the patterns."
        return [too_slow] * len(schemas) if found is None else found

    async def find_mismatches(
        self, caller: Caller, pairs: Sequence[tuple[object, object]]
    ) -> _Findings:
        """For each schema and value, where they part, if they do."""
        if (found := await self._run(caller, "mismatch", pairs, _CHECK_SECONDS)) is None:
            raise RefusedError(
                f"The reply cannot be checked against the schema within {_CHECK_SECONDS} s.",
                "Simplify the schema's patterns and references.",
                reason=Reason.SCHEMA_TOO_COMPLEX,
            )
        return found

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Closing its input may find the pipe broken.
            with suppress(BrokenPipeError), process:
                process.kill()

    async def _run(
        self, caller: Caller, function: str, jobs: Sequence[object], seconds: float
    ) -> _Findings | None:
        """None if the time ran out."""
        if not jobs:
            return []
        return await self._turns.run(caller, partial(self._ask, [function, jobs, seconds]))

    def _ask(self, request: object) -> _Findings | None:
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
            found: _Findings | None = json.loads(answer)
            return found
        if (code := process.wait()) != -signal.SIGVTALRM:
            raise subprocess.CalledProcessError(code, process.args)
        return None


SCHEMA_WORKER = SchemaWorker()


def _main() -> None:
    from omni_ascend.protocol.tools import schemas

    for line in sys.stdin.buffer:
        function, jobs, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        try:
            found = [getattr(schemas, function)(*arguments) for arguments in jobs]
        except RecursionError:  # a reference to itself, which would never end either
            found = None
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        sys.stdout.write(json.dumps(found) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    _main()

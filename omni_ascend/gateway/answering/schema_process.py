"""Hold values to clients' schemas in a process of its own, which can be stopped.

In a thread, one pattern that backtracks would freeze the whole server.
"""

import asyncio
import json
import signal
import sys
from collections.abc import Sequence

from omni_ascend.errors import RefusedError
from omni_ascend.reasons import Reason

# Of processor time, so that a busy machine refuses nothing more than an idle one.
_CHECK_SECONDS = 1


async def find_mismatches(pairs: Sequence[tuple[object, object]]) -> list[str | None]:
    """For each schema and value, where they part, if they do."""
    if not pairs:
        return []
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True
    )
    try:
        output, _ = await process.communicate(json.dumps(pairs).encode())
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == -signal.SIGVTALRM:
        raise RefusedError(
            f"The reply cannot be checked against the schema within {_CHECK_SECONDS} s.",
            "Simplify the schema's patterns and references.",
            reason=Reason.SCHEMA_TOO_COMPLEX,
        )
    mismatches: list[str | None] = json.loads(output)
    return mismatches


def _main() -> None:
    from omni_ascend.protocol.tools.schemas import mismatch

    pairs = json.load(sys.stdin)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CHECK_SECONDS)
    try:
        json.dump([mismatch(*pair) for pair in pairs], sys.stdout)
    except RecursionError:  # a reference to itself, which would never end either
        signal.raise_signal(signal.SIGVTALRM)


if __name__ == "__main__":
    _main()

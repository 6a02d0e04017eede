"""End this home's server from outside."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from omni_ascend.settings.serve_record import ServeRecord, running_serve

_POLL_SECONDS = 0.05
# Past the drain, for a server that no longer handles signals.
_SPARE_SECONDS = 15


def stop_server(home: Path, record: ServeRecord, *, now: bool) -> None:
    """Return once it has gone. Unless `now`, its replies and calls finish first."""
    deadline = time.monotonic() + _SPARE_SECONDS + (0 if now else record.drain_seconds)
    with suppress(ProcessLookupError):
        os.kill(record.pid, signal.SIGTERM)
        if now:
            os.kill(record.pid, signal.SIGINT)
        while (running := running_serve(home)) and running.pid == record.pid:
            if time.monotonic() > deadline:
                os.kill(record.pid, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)

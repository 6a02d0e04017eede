import os
import signal
import time
from contextlib import suppress

import click

from omni_ascend.cli.output import note
from omni_ascend.settings import load_settings

_POLL_SECONDS = 0.05
# Past the drain, for a server that no longer handles signals.
_SPARE_SECONDS = 15


@click.command("stop")
@click.option("--now", is_flag=True, help="End open sessions instead of letting them finish.")
def command(now: bool) -> None:
    """Stop your running server, and wait until it has gone."""
    from omni_ascend.settings.serve_record import running_serve

    home = load_settings().home
    if not (record := running_serve(home)):
        note(f"No server is running in the home folder {home}.")
        return
    deadline = time.monotonic() + _SPARE_SECONDS + (0 if now else record.drain_seconds)
    with suppress(ProcessLookupError):
        os.kill(record.pid, signal.SIGTERM)
        if now:
            os.kill(record.pid, signal.SIGINT)
        while (running := running_serve(home)) and running.pid == record.pid:
            if time.monotonic() > deadline:
                os.kill(record.pid, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
    note(f"Stopped the server (pid {record.pid}).")

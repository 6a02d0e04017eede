"""A `serve` of our own in a scratch home, which ends when we do."""

import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import EngineError
from omni_ascend.phrases import phrase
from omni_ascend.settings import specs
from omni_ascend.settings.serve_record import last_record, running_serve

_STOP_SECONDS = 30
_POLL_SECONDS = 0.1
_OUTPUT = "serve.out"
# Asks the kernel to end the server if we are killed, or it would keep its die.
_TIED_TO_US = (
    "import ctypes, signal; ctypes.CDLL(None).prctl(1, signal.SIGTERM); "
    "from omni_ascend.cli.main import main; main()"
)


@dataclass(frozen=True)
class ChildServe:
    url: str
    process: subprocess.Popen[bytes]


@contextmanager
def child_serve(
    home: Path, settings: Mapping[str, object], words: Sequence[str], seconds: float
) -> Iterator[ChildServe]:
    """It gets these `settings` and none of the user's. It has `seconds` to get ready."""
    known = specs()
    ours = {spec.variable for spec in known.values()}
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    values = {"port": 0, "drain_timeout": 1, **settings}
    environment |= {known[name].variable: str(v) for name, v in values.items() if v is not None}
    # `serve` tells us that it is ready in the way that it tells systemd.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind("")  # the kernel picks an abstract name
        environment["NOTIFY_SOCKET"] = "@" + notices.getsockname()[1:].decode()
        with (home / _OUTPUT).open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _TIED_TO_US, "serve", *words],
                env=environment | {"OMNI_ASCEND_HOME": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield ChildServe(_wait_until_ready(process, notices, home, seconds), process)
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _wait_until_ready(
    process: subprocess.Popen[bytes], notices: socket.socket, home: Path, seconds: float
) -> str:
    deadline = time.monotonic() + seconds
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise EngineError(
                phrase(
                    "The server was not ready within the {seconds:.0f} s that it had.",
                    seconds=seconds,
                )
            )
        notified = select.select([notices], [], [], _POLL_SECONDS)[0]
        if notified and notices.recv(64) == b"READY=1" and (record := running_serve(home)):
            return record.local_url
    record = last_record(home)
    cause = (record and record.error) or (home / _OUTPUT).read_text(errors="replace").strip()
    cause = cause.replace("`omni-ascend logs`", str((home / "logs").resolve()))
    raise EngineError(phrase("The server did not start: {cause}", cause=cause))

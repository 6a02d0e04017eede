"""A `serve` of our own in a scratch home, which ends when we do."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import EngineError
from omni_ascend.settings import specs
from omni_ascend.settings.serve_record import last_record, running_serve

_STOP_SECONDS = 30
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
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _TIED_TO_US, "serve", *words],
        env=environment | {"OMNI_ASCEND_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        bufsize=0,
    ) as process:
        try:
            yield ChildServe(_wait_until_ready(process, home, seconds), process)
        finally:
            process.terminate()
            try:
                process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _wait_until_ready(process: subprocess.Popen[bytes], home: Path, seconds: float) -> str:
    assert process.stderr
    deadline, said = time.monotonic() + seconds, b""
    while select.select([process.stderr], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (data := process.stderr.read(4096)):
            record = last_record(home)
            cause = (record and record.error) or said.decode(errors="replace").strip()
            cause = cause.replace("`omni-ascend logs`", str((home / "logs").resolve()))
            raise EngineError(f"The server did not start: {cause}")
        said += data
        if b"Ready at" in said and (record := running_serve(home)):
            return record.local_url
    raise EngineError(f"The server was not ready within the {seconds:.0f} s that it had.")

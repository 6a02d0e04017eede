"""Run a vendor's tool that may hang, leave children behind or be stuck in the kernel."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from omni_ascend.support.printable import printable

MAX_OUTPUT_BYTES = 4 << 20
POLL_SECONDS = 0.02
KILL_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if the tool was given up
    output: bytes  # stdout and stderr together

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def excerpt(self) -> str:
        """The start of the output as one printable line, for a message."""
        return " ".join(printable(self.text[:4000]).split())[:300]


def run_bounded(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> Outcome:
    """Raises OSError if the command cannot start."""
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    try:
        return _collect(process, process.stdout.fileno(), time.monotonic() + seconds)
    finally:
        process.stdout.close()
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            # A process inside a driver call outlives SIGKILL; it is left behind.
            with suppress(subprocess.TimeoutExpired):
                process.wait(KILL_SECONDS)


def _collect(process: "subprocess.Popen[bytes]", pipe: int, deadline: float) -> Outcome:
    """Read until the process ends, not until the pipe does: a child may keep that open."""
    output = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            status = process.poll()
            if not selector.select(POLL_SECONDS if status is None else 0):
                if status is not None:
                    break
            elif chunk := os.read(pipe, 1 << 16):
                output += chunk[: MAX_OUTPUT_BYTES - len(output)]
            else:
                selector.unregister(pipe)
    return Outcome(process.returncode, bytes(output))

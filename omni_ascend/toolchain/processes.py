"""Run a tool so that it can neither prompt, nor hang, nor outlive an interrupt."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError

_POLL_SECONDS = 0.1
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    code: int | None  # None: it was stopped for its silence
    output: str


def run(
    command: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
    silence: float | None = None,
    on_line: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Run `command`, and stop it once it has printed nothing for `silence` seconds."""
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # no terminal to ask for a password on
        )
    except OSError as error:
        raise OmniError(
            f"Cannot run {command[0]}: {error.strerror}.",
            "Check that it is installed, and that its disk is not mounted noexec.",
        ) from error
    assert process.stdout
    lines = []
    code = None
    try:
        with suppress(TimeoutError, subprocess.TimeoutExpired):
            for line in _lines(process, silence):
                lines.append(line)
                on_line(line)
            code = process.wait(silence)
    finally:
        if code is None:
            _stop(process)
        process.stdout.close()
    return Outcome(code, "\n".join(lines))


def _lines(process: subprocess.Popen[bytes], silence: float | None) -> Iterator[str]:
    pending = b""
    while chunk := _read(process, silence):
        # Progress meters end their lines with a bare carriage return.
        *complete, pending = re.split(rb"\r\n?|\n", pending + chunk)
        yield from (line.decode(errors="replace") for line in complete)
    if pending:
        yield pending.decode(errors="replace")


def _read(process: subprocess.Popen[bytes], silence: float | None) -> bytes:
    """Empty once the process has ended, even if a daemon that it started keeps the pipe open."""
    assert process.stdout
    start = time.monotonic()
    while True:
        ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if ended else _POLL_SECONDS)[0]:
            return os.read(process.stdout.fileno(), 65536)
        if ended:
            return b""
        if silence and time.monotonic() - start > silence:
            raise TimeoutError


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask first: Ninja keeps its compilers in groups of their own, and ends them itself."""
    assert process.stdout
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        pipe = process.stdout.fileno()
        while select.select([pipe], [], [], _STOP_SECONDS)[0] and os.read(pipe, 65536):
            pass
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()

"""Run a tool so that it can neither prompt, nor hang, nor outlive an interrupt."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError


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
            for line in _lines(process.stdout.fileno(), silence):
                lines.append(line)
                on_line(line)
            code = process.wait(silence)
    finally:
        if code is None:
            _stop(process)
        process.stdout.close()
    return Outcome(code, "\n".join(lines))


def _lines(pipe: int, silence: float | None) -> Iterator[str]:
    pending = b""
    while select.select([pipe], [], [], silence)[0]:
        chunk = os.read(pipe, 65536)
        # Progress meters end their lines with a bare carriage return.
        *complete, pending = re.split(rb"\r\n?|\n", pending + chunk)
        if not chunk and pending:
            complete.append(pending)
        yield from (line.decode(errors="replace") for line in complete)
        if not chunk:
            return
    raise TimeoutError


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask first: Ninja keeps its compilers in groups of their own, and ends them itself."""
    assert process.stdout
    with suppress(ProcessLookupError, TimeoutError):
        os.killpg(process.pid, signal.SIGTERM)
        for _ in _lines(process.stdout.fileno(), silence=5):
            pass
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()

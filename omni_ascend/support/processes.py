"""Run a tool so that it can neither prompt, nor hang, nor outlive an interrupt."""

import math
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.support.printable import printable

MAX_OUTPUT_BYTES = 4 << 20
_POLL_SECONDS = 0.02
_STOP_SECONDS = 5
_KILL_SECONDS = 0.5


class CannotRunError(OmniError):
    """The program did not start."""


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if the tool ran out of time
    output: bytes  # the end of stdout and stderr together

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def excerpt(self) -> str:
        """The start of the output as one printable line, for a message."""
        return " ".join(printable(self.text[:4000]).split())[:600]

    @property
    def ending(self) -> str:
        return "hung" if self.status is None else describe_exit(self.status)


def describe_exit(code: int) -> str:
    """With the signal's name, by which a diagnosis knows the crash."""
    if code < 0:
        return phrase(
            "was killed by signal {number} ({description})",
            number=-code,
            description=signal.strsignal(-code),
        )
    return phrase("exited with status {code}", code=code)


def run(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    seconds: float = math.inf,
    *,
    silence: float = math.inf,
    folder: Path | None = None,
    on_line: Callable[[str], None] | None = None,
) -> Outcome:
    """Stop the command after `seconds`, or once it has printed nothing for `silence` seconds."""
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
        raise CannotRunError(
            phrase(
                "Cannot run {command}: {strerror}.", command=command[0], strerror=error.strerror
            ),
            "Check that it is installed, and that its disk is not mounted noexec.",
        ) from error
    assert process.stdout
    output, unfinished = bytearray(), b""
    try:
        for chunk in _read(process, seconds, silence):
            output += chunk
            del output[:-MAX_OUTPUT_BYTES]
            if on_line:
                # Progress meters end their lines with a bare carriage return.
                *lines, unfinished = re.split(rb"\r\n?|\n", unfinished + chunk)
                for line in lines:
                    on_line(line.decode(errors="replace"))
        if on_line and unfinished:
            on_line(unfinished.decode(errors="replace"))
        return Outcome(process.returncode, bytes(output))
    finally:
        if process.returncode is None:
            _stop(process, grace=_STOP_SECONDS if seconds == math.inf else 0)
        process.stdout.close()


def _read(process: subprocess.Popen[bytes], seconds: float, silence: float) -> Iterator[bytes]:
    """Read until the process ends, not until the pipe does: a child may keep that open."""
    assert process.stdout
    started = heard = time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < min(started + seconds, heard + silence):
            running = process.poll() is None
            if not selector.select(_POLL_SECONDS if running else 0):
                if not running:
                    return
            elif chunk := os.read(process.stdout.fileno(), 65536):
                yield chunk
                heard = time.monotonic()
            else:
                selector.unregister(process.stdout)


def _stop(process: subprocess.Popen[bytes], grace: float) -> None:
    # Ninja keeps its compilers in groups of their own, and ends them only if it is asked to stop.
    if grace:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.communicate(timeout=grace)
    # A process inside a driver call outlives SIGKILL; it is left behind.
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(_KILL_SECONDS)

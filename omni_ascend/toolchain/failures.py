"""Find the first real error in the output of CMake and Ninja."""

import re
from itertools import takewhile
from pathlib import Path

from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.errors import OmniError
from omni_ascend.phrases import joined, phrase

_ERROR = re.compile(
    r"^CMake Error|(^|: )(fatal |internal compiler )?error ?:|: Error:|undefined reference to"
    r"|\bld(\.\w+)?: (?!warning)(?!.*: in function)|No space left|virtual memory exhausted"
    r"|out of memory allocating|^ninja: fatal"
)
_QUOTED_SOURCE = re.compile(r"\s*\d* \|")
_NEXT_STEP = re.compile(r"\[\d+/\d+\] |ninja: build stopped|-- |CMake (Error|Warning)")
_SHOWN_LINES = 12
_SHOWN_WIDTH = 400


def first_error(output: str) -> list[str]:
    """The first error and the lines that belong to it; the last lines if there is none."""
    lines = [line for line in re.sub(r"\x1b\[[\d;]*[mK]", "", output).splitlines() if line.strip()]
    # Steps that succeeded can say "error" too. After FAILED comes the command, then its output.
    failed = next((at for at, line in enumerate(lines) if line.startswith("FAILED: ")), None)
    if failed is not None:
        lines = _until_next_step(lines[failed + 2 :]) or lines[failed : failed + 1]
    for at, line in enumerate(lines):
        if _ERROR.search(line) and not _QUOTED_SOURCE.match(line) and ": warning: " not in line:
            return [line, *_until_next_step(lines[at + 1 :])][:_SHOWN_LINES]
    return lines[-_SHOWN_LINES:]


def _until_next_step(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: not _NEXT_STEP.match(line), lines))


def build_failure(stage: str, output: str, log: Path) -> OmniError:
    lines = first_error(output)
    # CMake wraps its messages, and quoted source can hold any of the engine's error strings.
    known = diagnose(" ".join(line.strip() for line in lines if not _QUOTED_SOURCE.match(line)))
    headline = (
        phrase("{stage} failed. {cause}", stage=stage, cause=known.cause)
        if known
        else f"{stage} failed."
    )
    fix = known.fix if known else "Correct that error, or build the pinned source unchanged."
    return OmniError(
        joined("\n", [headline, *(f"  {line[:_SHOWN_WIDTH]}" for line in lines)]),
        phrase("{fix}\nThe whole log is in {log}", fix=fix, log=log),
    )

"""Doctor's findings as a table."""

import os
import re
import shutil
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from omni_ascend.support.printable import printable

if TYPE_CHECKING:
    from omni_ascend.doctor.findings import Finding

_COLOURS = {"ok": "green", "next": "cyan", "warning": "yellow", "error": "red"}
_STATUS_WIDTH, _CHECK_WIDTH = 8, 10
_MARGIN = " " * (_STATUS_WIDTH + _CHECK_WIDTH)
_NARROWEST = 30
_GLUE = "\0"


def print_findings(findings: Sequence["Finding"], *, err: bool = False) -> None:
    for finding in findings:
        lines = finding.message.splitlines()
        if finding.fix:
            lines += f"{'' if finding.status == 'next' else 'Fix: '}{finding.fix}".splitlines()
        status = click.style(finding.status.ljust(_STATUS_WIDTH), fg=_COLOURS[finding.status])
        text = f"\n{_MARGIN}".join(part for line in lines for part in _wrapped(line, err))
        click.echo(f"{status}{finding.check.ljust(_CHECK_WIDTH)}{text}", err=err)


def _wrapped(line: str, err: bool) -> list[str]:
    """Paths and commands stay whole, to be copied. A pipe gets whole lines, to be searched."""
    line = printable(line.strip())
    if not (os.isatty(2 if err else 1) or "COLUMNS" in os.environ):
        return [line]
    width = max(shutil.get_terminal_size().columns - len(_MARGIN), _NARROWEST)
    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", _GLUE), line)
    parts = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [part.replace(_GLUE, " ") for part in parts]

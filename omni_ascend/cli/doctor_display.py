"""Doctor's findings as a table."""

import os
import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from omni_ascend.cli.columns import padded, wrapped
from omni_ascend.phrases import phrase
from omni_ascend.support.printable import printable
from omni_ascend.translation import translate

if TYPE_CHECKING:
    from omni_ascend.doctor.findings import Finding

_COLOURS = {"ok": "green", "next": "cyan", "warning": "yellow", "error": "red"}
_STATUS_WIDTH, _CHECK_WIDTH = 8, 10
_MARGIN = " " * (_STATUS_WIDTH + _CHECK_WIDTH)
_NARROWEST = 30


def print_findings(findings: Sequence["Finding"], *, err: bool = False) -> None:
    for finding in findings:
        lines = translate(finding.message).splitlines()
        if finding.fix:
            fix = finding.fix if finding.status == "next" else phrase("Fix: {fix}", fix=finding.fix)
            lines += translate(fix).splitlines()
        status = padded(translate(finding.status), _STATUS_WIDTH)
        check = padded(translate(finding.check), _CHECK_WIDTH)
        text = f"\n{_MARGIN}".join(part for line in lines for part in _wrapped(line, err))
        click.echo(f"{click.style(status, fg=_COLOURS[finding.status])}{check}{text}", err=err)


def _wrapped(line: str, err: bool) -> list[str]:
    """A pipe gets whole lines, to be searched."""
    line = printable(line.strip())
    if not (os.isatty(2 if err else 1) or "COLUMNS" in os.environ):
        return [line]
    width = max(shutil.get_terminal_size().columns - len(_MARGIN), _NARROWEST)
    return wrapped(line, width)

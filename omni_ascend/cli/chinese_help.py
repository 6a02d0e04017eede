"""Click's help in Chinese.

Click's own gettext calls follow only the environment, which compilers and git would inherit.
"""

import sys
from collections.abc import Iterable

import click

from omni_ascend.cli.columns import padded, width_of, wrapped
from omni_ascend.translation import translate

_NARROWEST = 20


class ChineseHelpFormatter(click.HelpFormatter):
    def __init__(self, width: int | None = None, max_width: int | None = None) -> None:
        super().__init__(width=width, max_width=max_width)
        # Click cuts a command's summary to the width, and a cut sentence has no translation.
        self._columns, self.width = self.width, sys.maxsize

    def write_usage(self, prog: str, args: str = "", prefix: str | None = None) -> None:
        args = args.replace("[OPTIONS]", translate("[OPTIONS]"))
        args = args.replace("COMMAND [ARGS]", translate("COMMAND [ARGS]"))
        self._write_beside(translate("Usage:"), f"{prog} {args}")

    def write_heading(self, heading: str) -> None:
        self.write(f"{' ' * self.current_indent}{translate(f'{heading}:')}\n")

    def write_text(self, text: str) -> None:
        for number, paragraph in enumerate(text.split("\n\n")):
            if number:
                self.write_paragraph()
            verbatim = paragraph.startswith("\b")
            for line in paragraph.splitlines()[1:] if verbatim else [" ".join(paragraph.split())]:
                self._write_beside(" " * self.current_indent, translate(line))

    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2
    ) -> None:
        rows = list(rows)
        indent = " " * self.current_indent
        widest = min(max(len(term) for term, _ in rows), col_max)
        for term, meaning in rows:
            if len(term) > widest:
                self.write(f"{indent}{term}\n")
                term = ""
            self._write_beside(indent + padded(term, widest + col_spacing), translate(meaning))

    def _write_beside(self, margin: str, text: str) -> None:
        lines = wrapped(text, max(self._columns - width_of(margin), _NARROWEST))
        self.write((margin + f"\n{' ' * width_of(margin)}".join(lines)).rstrip() + "\n")

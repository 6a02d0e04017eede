"""How far a long job is: a bar on a terminal, a plain line now and then anywhere else."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

import click

from omni_ascend.cli.output import note
from omni_ascend.cli.transfer_display import LINE_SECONDS


class JobDisplay:
    def __init__(self) -> None:
        self._label = ""
        self._total: float | None = None
        self._last_line = time.monotonic()
        self._told: set[str] = set()
        self._lock = threading.RLock()
        self._bar = _Bar() if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._bar:
                self._bar.progress.stop()
            self._bar = None

    def begin(self, label: str, total: float | None) -> None:
        self._label, self._total = label, total
        if self._bar:
            self._bar.begin(label, total)

    def update(self, done: float, detail: str) -> None:
        if self._bar:
            self._bar.update(done, detail)
        elif time.monotonic() - self._last_line >= LINE_SECONDS:
            self._last_line = time.monotonic()
            share = f"{min(1, done / self._total):.0%}, " if self._total else ""
            note(f"{self._label}: {share}{detail}")

    def tell_once(self, message: str) -> None:
        """For what any of many pieces may meet, such as the queue. Any thread may call this."""
        gist = re.sub(r"\d+", "", message)
        with self._lock:
            if gist not in self._told:
                self._told.add(gist)
                with self.aside():
                    note(message)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Take the bar away while the block prints."""
        with self._lock:
            shown = self._bar.progress if self._bar and self._bar.progress.task_ids else None
            if shown:
                shown.stop()
            yield
            if shown:
                shown.start()


class _Bar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        label = Column(no_wrap=True, max_width=32)
        self.progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
            speed_estimate_period=120,
            transient=True,
        )

    def begin(self, label: str, total: float | None) -> None:
        for task in self.progress.task_ids:
            self.progress.remove_task(task)
        self._task = self.progress.add_task(label, total=total, detail="")
        self.progress.start()

    def update(self, done: float, detail: str) -> None:
        self.progress.update(self._task, completed=done, detail=detail)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def shown(path: object) -> str:
    """A file's name, even if it is in another encoding than the terminal's."""
    return click.format_filename(str(path))

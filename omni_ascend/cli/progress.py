"""How far a command is: bars on a terminal, a plain line now and then anywhere else."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from omni_ascend.cli import output
from omni_ascend.models.download.progress import Progress, format_size
from omni_ascend.phrases import phrase
from omni_ascend.translation import translate

if TYPE_CHECKING:  # a download with nothing to do never needs rich
    from rich import live, progress

_LINE_SECONDS = 10


class ProgressDisplay:
    """Shows one stage at a time, on stderr. Close it to take the bars away."""

    def __init__(self) -> None:
        self._live: live.Live | None = None
        self._last_line = time.monotonic()
        self._told: set[str] = set()
        self._lock = threading.RLock()

    def _figures(self) -> list["progress.ProgressColumn"]:
        from rich.progress import TextColumn

        return [TextColumn("{task.fields[detail]}", markup=False)]

    @cached_property
    def _bars(self) -> "progress.Progress":
        from rich import progress, table

        label = table.Column(no_wrap=True, max_width=40)
        return progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(bar_width=None),
            *self._figures(),
            progress.TimeRemainingColumn(),
            speed_estimate_period=60,
        )

    def start(self, stage: str, total: float | None, done: float = 0) -> None:
        for task in self._bars.task_ids:
            self._bars.remove_task(task)
        self._bars.add_task(translate(stage), total=total, completed=int(done), detail="")
        self._show()

    def advance_to(self, done: float, detail: str = "") -> None:
        stage = self._bars.tasks[0]
        self._bars.update(stage.id, completed=done, detail=translate(detail))
        if not sys.stderr.isatty() and time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            share = (
                phrase("{percentage:.0f}%, ", percentage=stage.percentage) if stage.total else ""
            )
            figures = ", ".join(str(column.render(stage)) for column in self._figures())
            left = (
                phrase(", {time_remaining} left", time_remaining=output.clock(stage.time_remaining))
                if stage.time_remaining
                else ""
            )
            output.note(
                phrase(
                    "{description}: {share}{figures}{left}",
                    description=stage.description,
                    share=share,
                    figures=figures,
                    left=left,
                )
            )

    def progress(self, stage: str, done: int, total: int) -> None:
        """As a build reports it, which does not announce its stages."""
        label = translate(stage)
        if [(task.description, task.total) for task in self._bars.tasks] != [(label, total)]:
            self.start(stage, total)
            if not sys.stderr.isatty():
                output.note(f"{label} [{done}/{total}]")
        self.advance_to(done, f"{done}/{total}")

    def note(self, message: str) -> None:
        with self.paused():
            output.note(message)

    def warn(self, message: str) -> None:
        with self.paused():
            output.warn(message)

    def note_once(self, message: str) -> None:
        """For what any of many pieces may meet, such as the queue. Any thread may call this."""
        without_numbers = re.sub(r"\d+", "", message)
        with self._lock:
            if without_numbers not in self._told:
                self._told.add(without_numbers)
                self.note(message)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bars away while the block prints."""
        with self._lock:
            was_shown = self._live is not None
            self.close()
            yield
            if was_shown:
                self._show()

    def close(self) -> None:
        with self._lock:
            if self._live:
                self._live.stop()
            self._live = None

    def _show(self) -> None:
        """A new `Live` each time, since a restarted one erases what was printed meanwhile."""
        from rich import console, live

        with self._lock:
            if not self._live and sys.stderr.isatty():
                self._live = live.Live(
                    self._bars,
                    console=console.Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start(refresh=True)


class DownloadDisplay(ProgressDisplay, Progress):
    """Counts bytes, and has a bar for each file below the stage's."""

    def _figures(self) -> list["progress.ProgressColumn"]:
        from rich.progress import DownloadColumn, TransferSpeedColumn

        return [DownloadColumn(), TransferSpeedColumn()]

    def begin(self, action: str, sizes: dict[str, int], done: dict[str, int]) -> None:
        total, here = sum(sizes.values()), sum(done.values())
        kept = phrase(", {here} already here", here=format_size(here)) if here else ""
        self.note(
            phrase(
                "{action} {count} ({total}{kept})",
                action=action,
                count=output.counted(len(sizes), "file"),
                total=format_size(total),
                kept=kept,
            )
        )
        self.start(action, total, here)
        self._files = {
            path: self._bars.add_task(path, total=size, completed=done.get(path, 0))
            for path, size in sizes.items()
        }

    def update(self, path: str, done: int) -> None:
        self._bars.update(self._files[path], completed=done)
        self.advance_to(sum(file.completed for file in self._bars.tasks[1:]))

    def notice(self, message: str) -> None:
        self.note(message)


@contextmanager
def job_display(*, resumable: bool) -> Iterator[ProgressDisplay]:
    """The display of any job. Give its `note_once` to the client as `on_wait`."""
    try:
        with closing(ProgressDisplay()) as display:
            yield display
    except KeyboardInterrupt:
        advice = " Run the same command again to go on from here." if resumable else ""
        output.note(phrase("Interrupted.{advice}", advice=advice))
        raise

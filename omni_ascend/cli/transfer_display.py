"""Show a download: bars on a terminal, a plain line now and then anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from omni_ascend.cli.output import note
from omni_ascend.models.download.progress import Progress, format_size

LINE_SECONDS = 10.0


@contextmanager
def transfer_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    bars = _Bars()
    try:
        yield bars
    finally:
        bars.close()


class _Lines(Progress):
    def begin(self, action: str, sizes: dict[str, int], done: dict[str, int]) -> None:
        self._sizes, self._done = sizes, dict(done)
        self._last_time, self._last_done = time.monotonic(), sum(done.values())
        kept = f", {format_size(self._last_done)} already here" if self._last_done else ""
        note(f"{action} {count_files(len(sizes))} ({format_size(sum(sizes.values()))}{kept})")

    def update(self, path: str, done: int) -> None:
        self._done[path] = done
        elapsed = time.monotonic() - self._last_time
        if elapsed < LINE_SECONDS:
            return
        total, done = sum(self._sizes.values()), sum(self._done.values())
        speed = max(0, done - self._last_done) / elapsed
        left = f"{timedelta(seconds=round((total - done) / speed))} left" if speed else "waiting"
        note(
            f"  {100 * done // total}%  {format_size(done)} of {format_size(total)}, "
            f"{format_size(speed)}/s, {left}"
        )
        self._last_time, self._last_done = self._last_time + elapsed, done

    def notice(self, message: str) -> None:
        note(message)


class _Bars(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        name = Column(no_wrap=True, ratio=3)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=name),
            progress.BarColumn(bar_width=None, table_column=Column(ratio=1)),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=4,
            expand=True,
        )

    def begin(self, action: str, sizes: dict[str, int], done: dict[str, int]) -> None:
        for task in self._bars.task_ids:
            self._bars.remove_task(task)
        self._done = {path: done.get(path, 0) for path in sizes}
        self._tasks = {
            path: self._bars.add_task(path, total=size, completed=self._done[path])
            for path, size in sizes.items()
        }
        self._total = self._bars.add_task(
            action, total=sum(sizes.values()), completed=sum(done.values())
        )
        self._bars.start()

    def update(self, path: str, done: int) -> None:
        if done < self._done[path]:
            self._bars.reset(self._tasks[path])
        self._done[path] = done
        self._bars.update(self._tasks[path], completed=done)
        self._bars.update(self._total, completed=sum(self._done.values()))

    def notice(self, message: str) -> None:
        self._bars.console.print(message, markup=False, highlight=False, emoji=False)

    def close(self) -> None:
        if self._bars.task_ids:
            self._bars.stop()


def count_files(count: int) -> str:
    return f"{count} file{'' if count == 1 else 's'}"

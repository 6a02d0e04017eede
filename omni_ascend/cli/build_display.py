"""What `build` shows: a plan, or the progress of carrying it out."""

import shlex
import sys
from typing import TYPE_CHECKING

import click

from omni_ascend.cli import output
from omni_ascend.toolchain.git import without_credentials
from omni_ascend.toolchain.plan import BuildPlan
from omni_ascend.toolchain.sources import GitRepository

if TYPE_CHECKING:
    from rich.progress import Progress


def summary(plan: BuildPlan) -> list[str]:
    lines = [f"Preset: {plan.choice.preset}, because {plan.choice.reason}"]
    if plan.toolkit:
        lines.append(f"Toolkit: CANN {plan.toolkit.version or '(unknown)'} in {plan.toolkit.home}")
    return [*lines, f"Source: {plan.source}", f"Jobs: {plan.jobs}"]


def print_plan(plan: BuildPlan) -> None:
    lines = summary(plan)
    if isinstance(plan.source, GitRepository):
        lines += [f"Mirror: {without_credentials(url)}" for url in plan.source.usable_mirrors]
    lines += ["", "CMake variables:"]
    lines += [f"  {name}={value}" for name, value in plan.variables.items()]
    lines += ["", "Commands:"]
    lines += [f"  {shlex.join(step)}" for step in (plan.configure_command, plan.build_command)]
    click.echo("\n".join(lines))
    if plan.toolkit_problem:
        output.warn(f"{plan.toolkit_problem} The paths above are assumed.")


class BuildDisplay:
    """A bar on a terminal; elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._shown = ("", 0)

    def note(self, message: str) -> None:
        self.close()
        output.note(message)

    def warn(self, message: str) -> None:
        self.close()
        output.warn(message)

    def progress(self, stage: str, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], description=stage, completed=done, total=total)
        elif (step := (stage, 10 * done // max(total, 1))) != self._shown:
            self._shown = step
            output.note(f"{stage} [{done}/{total}]")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _start_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
    )
    bar.add_task("")
    bar.start()
    return bar

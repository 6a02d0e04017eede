"""`build`: compile and install the engine."""

import shlex
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli import output
from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import say
from omni_ascend.cli.signals import signals_interrupt
from omni_ascend.errors import UsageError
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings import Settings, load_settings
from omni_ascend.toolchain.projects import OMNI_ENGINE, TEXT_ENGINE, Project

if TYPE_CHECKING:
    from omni_ascend.toolchain.plan import BuildPlan
    from omni_ascend.toolchain.record import BuildRecord


@click.command("build")
@click.option(
    "--text-engine",
    "text",
    is_flag=True,
    help="Build llama-server instead, for many chats at once.",
)
@setting_options("preset", "source", "ref", "mirror", "toolkit", "devices", build_jobs="--jobs")
@click.option("--dry-run", is_flag=True, help="Print the CMake variables and commands, and stop.")
@click.option("--rollback", is_flag=True, help="Return to the previous engine; build nothing.")
def command(text: bool, dry_run: bool, rollback: bool, **flags: Any) -> None:
    """Build llama-omni-server for this machine.

    Prints the engine's path. A failed build leaves the last good engine in use.
    """
    settings = load_settings(flags)
    project = TEXT_ENGINE if text else OMNI_ENGINE
    if text:  # a source or revision in the config file or a variable is the omni engine's
        settings = replace(
            settings,
            source=settings.source if flags["source"] else settings.text_source,
            ref=settings.ref if flags["ref"] else None,
        )
    if rollback:
        if dry_run or any(value not in (None, ()) for value in flags.values()):
            raise UsageError("--rollback builds nothing, so it takes no other flag.")
        _roll_back(settings, project)
    elif dry_run:
        _print_plan(_plan(settings, project))
    else:
        click.echo(run_build(settings, project).binary)


def run_build(settings: Settings, project: Project = OMNI_ENGINE) -> "BuildRecord":
    """Bring the engine up to date, with progress on stderr. Call it from the main thread."""
    from omni_ascend.cli.progress import ProgressDisplay
    from omni_ascend.toolchain.builder import build_engine

    plan = _plan(settings, project)
    output.note(joined("\n", _summary(plan)))
    with closing(ProgressDisplay()) as display, signals_interrupt():
        return build_engine(plan, display)


def _roll_back(settings: Settings, project: Project) -> None:
    from omni_ascend.settings.serve_record import running_serve
    from omni_ascend.toolchain.builder import roll_back

    build = roll_back(settings.home, project)
    output.note(
        phrase(
            "The previous engine is current again ({version_line}).",
            version_line=build.version_line,
        )
    )
    if running_serve(settings.home):
        output.note("The running server keeps its engine until `omni-ascend restart`.")
    click.echo(build.binary)


def _plan(settings: Settings, project: Project) -> "BuildPlan":
    from omni_ascend.toolchain.plan import plan_build

    plan = plan_build(settings, project)
    for warning in plan.warnings:
        output.warn(warning)
    return plan


def _summary(plan: "BuildPlan") -> list[str]:
    lines = [
        phrase(
            "Preset: {preset}, because {reason}",
            preset=plan.choice.preset,
            reason=plan.choice.reason,
        )
    ]
    if plan.toolkit:
        lines.append(
            phrase(
                "Toolkit: CANN {version} in {home}",
                version=plan.toolkit.version or "(unknown)",
                home=plan.toolkit.home,
            )
        )
    return [
        *lines,
        phrase("Source: {source}", source=plan.source),
        phrase("Jobs: {jobs}", jobs=plan.jobs),
    ]


def _print_plan(plan: "BuildPlan") -> None:
    from omni_ascend.toolchain.git import without_credentials
    from omni_ascend.toolchain.sources import GitRepository

    lines = _summary(plan)
    if isinstance(plan.source, GitRepository):
        lines += [
            phrase("Mirror: {url}", url=without_credentials(url))
            for url in plan.source.usable_mirrors
        ]
    lines += ["", "CMake variables:"]
    lines += [f"  {name}={value}" for name, value in plan.variables.items()]
    lines += ["", "Commands:"]
    lines += [f"  {shlex.join(step)}" for step in (plan.configure_command, plan.build_command)]
    say(joined("\n", lines))
    if plan.toolkit_problem:
        output.warn(
            phrase(
                "{toolkit_problem} The paths above are assumed.",
                toolkit_problem=plan.toolkit_problem,
            )
        )

"""Carry out a plan: source, compile, try out, install."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

import filelock

from omni_ascend.errors import OmniError
from omni_ascend.host.cann.toolkits import toolkit_environment
from omni_ascend.phrases import phrase
from omni_ascend.support.disk import writing_in
from omni_ascend.support.files import lock_or_refuse
from omni_ascend.toolchain.compiling import compile_engine
from omni_ascend.toolchain.git import quiet_environment
from omni_ascend.toolchain.installing import install_engine
from omni_ascend.toolchain.plan import BuildPlan
from omni_ascend.toolchain.projects import OMNI_ENGINE, Project
from omni_ascend.toolchain.record import (
    BuildRecord,
    build_folder,
    current_build,
    previous_build,
    protect_newer_build,
    save_build,
)
from omni_ascend.toolchain.reporter import Reporter
from omni_ascend.toolchain.revisions import known_faults

_LOCK = "lock"


def build_engine(plan: BuildPlan, reporter: Reporter) -> BuildRecord:
    if plan.toolkit_problem:
        raise plan.toolkit_problem
    inherited = toolkit_environment(plan.toolkit) if plan.toolkit else dict(os.environ)
    environment = quiet_environment(inherited, plan.source.folder)
    with writing_in(build_folder(plan.home)), _after_other_builds(plan.home, reporter):
        protect_newer_build(plan.home, plan.project)
        try:
            revision = plan.source.prepare(reporter)
            if warning := _revision_warning(revision.commit, plan):
                reporter.warn(warning)
            compile_engine(plan, revision, environment, reporter)
            return install_engine(plan, revision, reporter)
        except (OmniError, OSError):
            if last_good := current_build(plan.home, plan.project):
                reporter.note(
                    phrase("The last good engine stays in use: {binary}", binary=last_good.binary)
                )
            raise


def roll_back(home: Path, project: Project = OMNI_ENGINE) -> BuildRecord:
    """Swap the current engine and the previous one."""
    with no_build_running(home):
        protect_newer_build(home, project)
        if not (previous := previous_build(home, project)):
            raise OmniError(
                phrase("No previous engine is recorded in the home folder {home}.", home=home),
                phrase(
                    "Build the revision that you want with --ref, or name one with `serve {flag}`.",
                    flag=project.engine_flag,
                ),
            )
        save_build(home, previous, project)
        return previous


def no_build_running(home: Path) -> AbstractContextManager[object]:
    return lock_or_refuse(
        build_folder(home) / _LOCK, "A build is running in this home folder.", "Wait for it to end."
    )


def _after_other_builds(home: Path, reporter: Reporter) -> AbstractContextManager[object]:
    try:
        return no_build_running(home)
    except OmniError:
        reporter.note("Another build is running in this home folder; waiting for it")
    return filelock.FileLock(build_folder(home) / _LOCK)


def _revision_warning(commit: str | None, plan: BuildPlan) -> str | None:
    if faults := known_faults(commit or ""):
        return faults
    if plan.choice.needs_toolkit and commit != plan.project.pinned_commit:
        return phrase(
            "This source is not known to be the pinned commit {pinned_commit}. {other_revisions}",
            pinned_commit=plan.project.pinned_commit[:7],
            other_revisions=plan.project.other_revisions,
        )
    return None

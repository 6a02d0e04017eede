"""Copy a finished engine into a folder of its own, which no later build writes to."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.engine.launch import ASSETS
from omni_ascend.errors import OmniError
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.choice import die_to_probe
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.host.programs import engine_environment, on_die, version_line
from omni_ascend.host.running_files import RunningFiles
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings.serve_record import running_serve
from omni_ascend.support.processes import Outcome, run
from omni_ascend.toolchain.plan import BuildPlan
from omni_ascend.toolchain.projects import Project
from omni_ascend.toolchain.record import (
    BuildRecord,
    current_build,
    engines_folder,
    previous_build,
    save_build,
)
from omni_ascend.toolchain.reporter import Reporter
from omni_ascend.toolchain.revisions import Revision
from omni_ascend.toolchain.sources import short_key

_START_SECONDS = 60


def install_engine(plan: BuildPlan, revision: Revision, reporter: Reporter) -> BuildRecord:
    """Make the compiled engine the current one, provided that it starts."""
    contents = _contents(plan)
    home, project = plan.home, plan.project
    engines = engines_folder(home, project)
    engine = engines / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    record = BuildRecord(
        binary=engine / "bin" / project.server,
        preset=plan.choice.preset,
        soc_type=plan.variables.get("SOC_TYPE"),
        commit=revision.commit,
        toolkit_home=plan.toolkit.home if plan.toolkit else None,
        toolkit_version=plan.toolkit.version if plan.toolkit else None,
        variables=plan.variables,
        source=str(plan.source),
        modified=revision.modified,
        fingerprint=_fingerprint(contents),
    )
    previous = current_build(home, project)
    if previous and _is_same(previous, record, contents):
        reporter.note("The engine is up to date")
        return previous
    try:
        _copy(contents, engine)
        record = replace(record, version_line=_try_out(record, plan, reporter))
        save_build(home, record, project)
    except BaseException:
        if current_build(home, project) != record:
            shutil.rmtree(engine, ignore_errors=True)
        raise
    for old in old_engines(home, project, record, previous_build(home, project)):
        shutil.rmtree(old, ignore_errors=True)
    reporter.note(phrase("Installed the engine ({version_line})", version_line=record.version_line))
    return record


def _contents(plan: BuildPlan) -> dict[Path, Path]:
    """Each file of an installed engine, and where it comes from."""
    contents: dict[Path, Path] = {}
    targets = plan.project.targets
    for folder, children, names in os.walk(plan.tree):
        children[:] = sorted(set(children) - {"CMakeFiles"}, key=lambda name: (name != "bin", name))
        for name in sorted(names):
            path = Path(folder, name)
            if (name in targets or re.search(r"\.so(\.\d+)*$", name)) and path.exists():
                contents.setdefault(Path("bin", name), path)
    for target in targets:
        if Path("bin", target) not in contents:
            raise OmniError(
                phrase("The build made no {target}.", target=target),
                phrase("Give --source a copy of {project}.", project=plan.project.name),
            )
    for path in sorted((plan.source.folder / ASSETS).rglob("*")):
        if path.is_file():
            contents[path.relative_to(plan.source.folder)] = path
    return contents


def _fingerprint(contents: dict[Path, Path]) -> str:
    statuses = {str(name): path.stat() for name, path in contents.items()}
    return short_key(repr([(name, s.st_size, s.st_mtime_ns) for name, s in statuses.items()]))


def _is_same(previous: BuildRecord, fresh: BuildRecord, names: Collection[Path]) -> bool:
    alike = replace(fresh, binary=previous.binary, version_line=previous.version_line) == previous
    return alike and all((previous.binary.parents[1] / name).is_file() for name in names)


def _copy(contents: dict[Path, Path], engine: Path) -> None:
    for name, origin in contents.items():
        copy = engine / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        target = origin.resolve().name
        if target != name.name and name.with_name(target) in contents:  # libx.so -> libx.so.1
            copy.symlink_to(target)
        else:
            shutil.copy(origin, copy)


def _try_out(record: BuildRecord, plan: BuildPlan, reporter: Reporter) -> str:
    """Run `--version` as `serve` would, which loads every library and probes the devices."""
    die = die_to_probe(survey_npus(), plan.devices) if plan.toolkit else None
    environment = on_die(engine_environment(record.binary, plan.toolkit), die)
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(record.binary), "--version"]
        outcome = run(command, environment, folder=Path(scratch), silence=_START_SECONDS)
    if outcome.status != 0:
        raise _does_not_start(record, outcome, die)
    if known := diagnose(outcome.text):
        reporter.warn(str(known))
    return version_line(outcome) or outcome.text.strip().partition("\n")[0]


def _does_not_start(record: BuildRecord, outcome: Outcome, die: Device | None) -> OmniError:
    known = diagnose(f"{outcome.text}\n{outcome.ending}")
    lines = [
        phrase(
            "The engine was built, but `{server} --version` {ending}.",
            server=record.binary.name,
            ending=outcome.ending,
        )
    ]
    lines += [f"  {line}" for line in outcome.text.splitlines()[-8:]]
    if known:
        lines.append(known.cause)
    if record.toolkit_home:
        driver = survey_npus().driver_version or "unknown"
        lines.append(
            phrase(
                "Suspect the driver ({driver}) or the toolkit ({toolkit_version}).",
                driver=driver,
                toolkit_version=record.toolkit_version or "unknown",
            )
        )
    if die:
        lines.append(phrase("It was tried on {label}; --devices names another.", label=die.label))
    return OmniError(joined("\n", lines), known.fix if known else "Run `omni-ascend doctor`.")


def old_engines(home: Path, project: Project, *kept: BuildRecord | None) -> list[Path]:
    """The installed engines that are neither among the `kept` nor in use."""
    serving = running_serve(home)
    running = RunningFiles(*map(Path, serving.files if serving else ()))
    installed = set(engines_folder(home, project).glob("*"))
    others = installed - {build.binary.parents[1] for build in kept if build}
    return sorted(engine for engine in others if not running.include(engine))

"""Configure and compile in a tree of our own, doing only what is out of date."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.phrases import phrase
from omni_ascend.support.processes import run
from omni_ascend.toolchain.failures import build_failure
from omni_ascend.toolchain.plan import BuildPlan
from omni_ascend.toolchain.record import build_folder, read_stamp, write_stamp
from omni_ascend.toolchain.reporter import Reporter
from omni_ascend.toolchain.revisions import Revision
from omni_ascend.toolchain.sources import short_key

_LOG_BYTES = 8 << 20
_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "LDFLAGS", "CUDACXX")


def log_path(home: Path) -> Path:
    return build_folder(home) / "build.log"


def compile_engine(
    plan: BuildPlan, revision: Revision, environment: dict[str, str], reporter: Reporter
) -> None:
    log = log_path(plan.home)
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        log.replace(log.with_suffix(".log.1"))
    stamp_path = plan.tree / "omni-ascend.json"
    before = read_stamp(stamp_path)
    started = time.time_ns()
    times = dict(_file_times(plan.source.folder, skipped=build_folder(plan.home).resolve()))
    toolkit = plan.toolkit and f"{plan.toolkit.home.resolve()} {plan.toolkit.version}"
    # Ninja notices only files that got newer. Installers, tar and `rsync -a` put in older ones.
    backdated = any(
        before["times"].get(key, modified) != modified and modified < before["started"]
        for key, modified in (times.items() if before else ())
    )
    if before and (backdated or before["toolkit"] != toolkit):
        reporter.note("The toolkit or the source was replaced; building from scratch")
        shutil.rmtree(plan.tree)
    plan.tree.mkdir(parents=True, exist_ok=True)
    stamp = {"toolkit": toolkit, "times": times, "started": started, "setup": None}
    compilers = [environment.get(name) for name in _COMPILER_VARIABLES]
    # The list of files counts because CMake expands its globs only while configuring.
    setup = short_key(repr([plan.configure_command, compilers, revision.commit, sorted(times)]))
    if before.get("setup") != setup or not (plan.tree / "build.ninja").exists():
        reporter.note(phrase("Configuring; the log is {log}", log=log))
        write_stamp(stamp_path, stamp)
        _step("Configuring", plan.configure_command, environment, log, reporter)
    write_stamp(stamp_path, stamp | {"setup": setup})
    _step("Compiling", plan.build_command, environment, log, reporter)


def _file_times(source: Path, skipped: Path) -> Iterator[tuple[str, int]]:
    for folder, children, names in os.walk(source):
        if Path(folder) == skipped or ("CMakeCache.txt" in names and Path(folder) != source):
            children.clear()
            continue
        children[:] = [child for child in children if not child.startswith(".")]
        for name in names:
            if not name.startswith("."):
                path = f"{folder}/{name}"
                yield short_key(path), os.lstat(path).st_mtime_ns


def _step(
    stage: str, command: list[str], environment: dict[str, str], log: Path, reporter: Reporter
) -> None:
    with log.open("a", encoding="utf-8", errors="replace", buffering=1) as file:
        file.write(f"\n{time.strftime('%F %T')} $ {shlex.join(command)}\n")

        def follow(line: str) -> None:
            file.write(line + "\n")
            if counts := re.match(r"\[(\d+)/(\d+)\] (?!Re-)", line):
                reporter.progress(stage, int(counts[1]), int(counts[2]))

        status = {"NINJA_STATUS": "[%f/%t] "}
        outcome = run(command, environment=environment | status, on_line=follow)
    if outcome.status != 0:
        raise build_failure(stage, outcome.text, log)

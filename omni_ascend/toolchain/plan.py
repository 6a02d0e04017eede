"""Decide what a build will do, without the network and without writing anything."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.cann.toolkits import Toolkit, find_toolkit
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.choice import named_ids
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.toolchain.presets import (
    TOOLKIT_VARIABLE,
    PresetChoice,
    choose_preset,
    preset_variables,
)
from omni_ascend.toolchain.projects import OMNI_ENGINE, Project
from omni_ascend.toolchain.record import build_folder
from omni_ascend.toolchain.sources import EngineSource, name_source, short_key

_BYTES_PER_JOB = 1 << 30
_USUAL_TOOLKIT = "/usr/local/Ascend/ascend-toolkit/latest"


@dataclass(frozen=True)
class BuildPlan:
    home: Path
    project: Project
    choice: PresetChoice
    source: EngineSource
    toolkit: Toolkit | None
    toolkit_problem: OmniError | None  # stops a build, but not a dry run
    tree: Path
    variables: dict[str, str]
    jobs: int
    warnings: tuple[str, ...]
    cmake: str
    devices: str | None = None  # as for `serve`, whose die the new engine is tried on

    @property
    def configure_command(self) -> list[str]:
        folders = ["-S", str(self.source.folder), "-B", str(self.tree)]
        options = [f"-D{name}={value}" for name, value in self.variables.items()]
        return [self.cmake, "--fresh", "--no-warn-unused-cli", "-G", "Ninja", *folders, *options]

    @property
    def build_command(self) -> list[str]:
        targets = ["--target", *self.project.targets]
        return [self.cmake, "--build", str(self.tree), "-j", str(self.jobs), *targets]


def bounded_jobs(cpus: int, memory_bytes: int) -> int:
    return max(1, min(cpus, memory_bytes // _BYTES_PER_JOB))


def plan_build(settings: Settings, project: Project = OMNI_ENGINE) -> BuildPlan:
    # The wheels' own programs, which need not be on PATH.
    import cmake
    import ninja

    if settings.devices:
        named_ids(settings.devices)  # a typing error is told now, not after the compiling
    source = name_source(settings, project)
    choice = choose_preset(settings.preset)
    toolkit, problem = _toolkit(settings.toolkit) if choice.needs_toolkit else (None, None)
    variables = _variables(choice, toolkit, settings.toolkit)
    variables |= dict.fromkeys(project.switched_off, "OFF")
    variables["CMAKE_MAKE_PROGRAM"] = str(Path(ninja.BIN_DIR, "ninja"))
    limits = read_limits()
    jobs = settings.build_jobs or bounded_jobs(limits.cpus, limits.memory_available_bytes)
    warnings = []
    if jobs > bounded_jobs(jobs, limits.memory_available_bytes):
        free = limits.memory_available_bytes / _BYTES_PER_JOB
        warnings.append(
            phrase(
                "{jobs} jobs can need {jobs} GB of memory, and {free:.1f} GB is free.",
                jobs=jobs,
                free=free,
            )
        )
    if choice.preset == "cann-310p":
        warnings.append("310P is experimental: no run of this engine on it is known.")
    name = f"{choice.preset}-{short_key(str(source.folder) + project.folder)}"
    return BuildPlan(
        home=settings.home,
        project=project,
        choice=choice,
        source=source,
        toolkit=toolkit,
        toolkit_problem=problem,
        tree=build_folder(settings.home) / "trees" / name,
        variables=variables,
        jobs=jobs,
        warnings=tuple(warnings),
        cmake=str(Path(cmake.CMAKE_BIN_DIR, "cmake")),
        devices=settings.devices,
    )


def _toolkit(chosen: Path | None) -> tuple[Toolkit | None, OmniError | None]:
    try:
        toolkit = find_toolkit(chosen)
    except OmniError as error:
        return None, error
    if toolkit:
        return toolkit, None
    return None, OmniError(
        phrase(
            "No CANN toolkit was found{detail}.",
            detail=phrase(" at {chosen}", chosen=chosen) if chosen else "",
        ),
        phrase(
            "Install CANN 8.5 or newer, or name its folder with --toolkit or {toolkit_variable}.",
            toolkit_variable=TOOLKIT_VARIABLE,
        ),
    )


def _variables(
    choice: PresetChoice, toolkit: Toolkit | None, chosen: Path | None
) -> dict[str, str]:
    assumed = chosen or os.environ.get(TOOLKIT_VARIABLE) or _USUAL_TOOLKIT
    variables = preset_variables(choice.preset, str(toolkit.home if toolkit else assumed))
    if choice.soc_type:
        variables["SOC_TYPE"] = choice.soc_type
    if toolkit and not (toolkit.home / "lib64/libascendcl.so").exists():
        # Forcing an absent library on every link would fail the ones that do not need it.
        del variables["CMAKE_SHARED_LINKER_FLAGS"]
    if ccache := shutil.which("ccache"):
        languages = ("C", "CXX", "CUDA") if choice.preset == "cuda" else ("C", "CXX")
        variables |= {f"CMAKE_{language}_COMPILER_LAUNCHER": ccache for language in languages}
    return variables

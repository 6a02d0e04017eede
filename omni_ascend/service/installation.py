"""The engine's program, its weights, and the environment that it runs in."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from omni_ascend.engine.launch import ASSETS, DEFAULT_VOICE
from omni_ascend.errors import OmniError
from omni_ascend.host.bounded import run_bounded
from omni_ascend.host.cann import find_toolkit, toolkit_environment
from omni_ascend.models.folder import ModelSet, inspect_folder
from omni_ascend.models.lockfile import load_lock
from omni_ascend.settings import Settings
from omni_ascend.toolchain.record import BuildRecord, current_build
from omni_ascend.toolchain.revisions import known_faults

_VERSION_SECONDS = 10
_SECRETS = ("OMNI_ASCEND_API_KEY", "HF_TOKEN", "MODELSCOPE_API_TOKEN", "NOTIFY_SOCKET")


@dataclass(frozen=True)
class Installation:
    program: tuple[str, ...]
    models: ModelSet
    assets: Path | None
    environment: dict[str, str] = field(repr=False)
    simulated: bool = False
    build: BuildRecord | None = None
    version_line: str = ""
    toolkit_version: str | None = None
    warnings: tuple[str, ...] = ()


def find_installation(settings: Settings, *, simulate: bool) -> Installation:
    return _simulator(settings) if simulate else _real_engine(settings)


def _simulator(settings: Settings) -> Installation:
    from omni_ascend.simulator.files import write_simulated_install

    folder = settings.home / "simulator"
    write_simulated_install(folder)
    models = inspect_folder(folder / "models", load_lock(None), "F16")
    program = (sys.executable, "-m", "omni_ascend.simulator")
    environment = _without_secrets(dict(os.environ))
    return Installation(program, models, folder / ASSETS, environment, True, None, "simulator")


def _real_engine(settings: Settings) -> Installation:
    build = None if settings.engine else current_build(settings.home)
    binary = settings.engine or (build.binary if build else None)
    if not binary:
        raise OmniError(
            "No engine has been built in this home.",
            "Run `omni-ascend build`, name one with --engine, or try --simulate.",
        )
    if not binary.is_file() or not os.access(binary, os.X_OK):
        raise OmniError(
            f"The engine {binary} is not an executable file.",
            "Give --engine the path of build/bin/llama-omni-server.",
        )
    models = inspect_folder(settings.models, load_lock(settings.lock), settings.variant)
    built_with = build.toolkit_home if build else None
    toolkit = find_toolkit(
        settings.toolkit or (built_with if built_with and built_with.is_dir() else None)
    )
    environment = _without_secrets(toolkit_environment(toolkit) if toolkit else dict(os.environ))
    libraries = [str(binary.resolve().parent), environment.get("LD_LIBRARY_PATH")]
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))

    version_line = build.version_line if build else _version_line(binary, environment)
    assets = _assets_above(binary)
    warnings = [*models.warnings, known_faults((build and build.commit) or version_line)]
    if models.speech and not (assets and (assets / DEFAULT_VOICE).is_file()):
        warnings.append(
            f"No {ASSETS / DEFAULT_VOICE} was found above the engine, so speech has no default "
            "voice sample."
        )
    return Installation(
        (str(binary),),
        models,
        assets,
        environment,
        build=build,
        version_line=version_line,
        toolkit_version=toolkit.version if toolkit else None,
        warnings=tuple(filter(None, warnings)),
    )


def _without_secrets(environment: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _SECRETS}


def _assets_above(binary: Path) -> Path | None:
    folders = (
        folder / ASSETS for folder in (*binary.resolve().parents, *binary.parents, Path.cwd())
    )
    return next((folder for folder in folders if folder.is_dir()), None)


def _version_line(binary: Path, environment: dict[str, str]) -> str:
    """A failure here is left for the start itself to explain."""
    try:
        lines = run_bounded(
            [str(binary), "--version"], environment, _VERSION_SECONDS
        ).text.splitlines()
    except OSError:
        return ""
    return next((line.strip() for line in lines if line.startswith("version")), "")

"""The engine's program, its weights, and the environment that it runs in."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from omni_ascend.engine.launch import ASSETS, DEFAULT_VOICE
from omni_ascend.errors import OmniError
from omni_ascend.host import programs
from omni_ascend.host.cann.toolkits import Toolkit, find_toolkit
from omni_ascend.host.npu.choice import die_to_probe
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.models.folder import ModelSet, inspect_folder
from omni_ascend.models.lockfile import load_lock
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.toolchain.presets import FAMILY_PRESETS
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import BuildRecord, current_build
from omni_ascend.toolchain.revisions import known_faults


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

    @property
    def preset(self) -> str | None:
        return self.build.preset if self.build else None


def find_installation(settings: Settings, *, simulate: bool) -> Installation:
    return _simulator(settings) if simulate else _real_engine(settings)


def find_text_engine(settings: Settings, omni: Installation) -> Installation | None:
    """On the omni engine's weights. The simulator has none that a built one could load."""
    if settings.no_text_engine or (omni.simulated and not settings.text_engine):
        return None
    build = None if settings.text_engine else current_build(settings.home, TEXT_ENGINE)
    if not (binary := settings.text_engine or (build.binary if build else None)):
        return None
    programs.check_executable(binary, TEXT_ENGINE.engine_flag, TEXT_ENGINE.server)
    binary = binary.absolute()
    environment = programs.engine_environment(binary, toolkit_for(settings, build))
    return Installation((str(binary),), omni.models, None, environment, build=build)


def _simulator(settings: Settings) -> Installation:
    from omni_ascend.simulator.files import write_simulated_install

    folder = settings.home / "simulator"
    write_simulated_install(folder)
    models = inspect_folder(folder / "models", load_lock(None), "F16")
    program = (sys.executable, "-m", "omni_ascend.simulator")
    environment = programs.without_secrets(os.environ)
    return Installation(program, models, folder / ASSETS, environment, True, None, "simulator")


def _real_engine(settings: Settings) -> Installation:
    build = None if settings.engine else current_build(settings.home)
    binary = settings.engine or (build.binary if build else None)
    if not binary:
        raise OmniError(
            phrase("No engine has been built in the home folder {home}.", home=settings.home),
            "Run `omni-ascend build`, name one with --engine, or try --simulate.",
        )
    programs.check_executable(binary)
    models = inspect_folder(settings.models, load_lock(settings.lock), settings.variant)
    toolkit = toolkit_for(settings, build)
    environment = programs.engine_environment(binary, toolkit)
    version_line = build.version_line if build else _ask_version(binary, environment, settings)
    assets = _assets_above(binary)
    warnings = [*models.warnings, known_faults((build and build.commit) or version_line)]
    if models.speech and not (assets and (assets / DEFAULT_VOICE).is_file()):
        warnings.append(
            phrase(
                "No {assets} was found above the engine, so speech has no default voice sample.",
                assets=ASSETS / DEFAULT_VOICE,
            )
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


def toolkit_for(settings: Settings, build: BuildRecord | None) -> Toolkit | None:
    """The toolkit that the engine runs with. An engine from elsewhere may need one."""
    if build and build.preset not in FAMILY_PRESETS.values():
        return None
    return find_toolkit(settings.toolkit, build.toolkit_home if build else None)


def _ask_version(binary: Path, environment: dict[str, str], settings: Settings) -> str:
    """A failure is left for the start itself to explain."""
    die = die_to_probe(survey_npus(), settings.devices)
    return programs.version_line(programs.ask_version(binary, programs.on_die(environment, die)))


def _assets_above(binary: Path) -> Path | None:
    folders = (
        folder / ASSETS for folder in (*binary.resolve().parents, *binary.parents, Path.cwd())
    )
    return next((folder for folder in folders if folder.is_dir()), None)

"""The engine: whether there is one, whether it starts, and what it was built for."""

from collections.abc import Iterator
from pathlib import Path

from omni_ascend.checkup.findings import Finding, error_if
from omni_ascend.checkup.situation import Situation
from omni_ascend.diagnosis import diagnose
from omni_ascend.host import programs
from omni_ascend.host.bounded import Outcome
from omni_ascend.host.visibility import VISIBLE_DEVICES
from omni_ascend.toolchain.presets import FAMILY_PRESETS
from omni_ascend.toolchain.revisions import known_faults

_REBUILD = "Run `omni-ascend build`."
_BACKENDS = {"libggml-cpu", "libggml-cann"}


def check_engine(situation: Situation) -> Iterator[Finding]:
    if binary := situation.binary:
        programs.check_executable(binary)
        yield from _try_out(binary, situation)
    elif situation.preset:
        state = "To be brought up to date" if situation.last_build else "Not built yet"
        yield Finding("engine", "next", f"{state}; the preset is {situation.preset}.", _REBUILD)
        if faults := known_faults(situation.settings.ref or ""):
            yield Finding("engine", "warning", faults, "Leave out --ref.")
    else:
        fix = "Name the chip with --preset, or pass --preset cpu to do without the NPU."
        yield Finding("engine", "error", "No supported chip was identified to build for.", fix)


def _try_out(binary: Path, situation: Situation) -> Iterator[Finding]:
    toolkit = situation.toolkit if situation.on_cann or not situation.build else None
    environment = programs.engine_environment(binary, toolkit)
    if dies := situation.placement.dies:
        environment[VISIBLE_DEVICES] = str(dies[0].logical_id)
    libraries = programs.linked_libraries(binary, environment)
    if missing := [name for name, found in libraries.items() if not found]:
        known = diagnose("\n".join(f"{name}: cannot open shared object file" for name in missing))
        message = f"The engine cannot find {', '.join(missing)}."
        yield Finding("libraries", "error", message, known.fix if known else _REBUILD)
        return
    outcome = programs.ask_version(binary, environment)
    if outcome.status != 0:
        yield _does_not_start(outcome, situation)
        return
    version = programs.version_line(outcome)
    yield Finding("engine", "ok", f"{binary} starts ({version or 'version unknown'}).")
    if known := diagnose(outcome.text):
        yield Finding("engine", "warning", known.cause, known.fix)
    if faults := known_faults((situation.build and situation.build.commit) or version):
        yield Finding("engine", "warning", faults, _REBUILD)
    linked = {name.partition(".")[0] for name in libraries}
    # A build that loads its backends at run time links neither.
    if situation.settings.engine and dies and linked & _BACKENDS == {"libggml-cpu"}:
        yield _cpu_only("The engine has no CANN backend", situation)


def _does_not_start(outcome: Outcome, situation: Situation) -> Finding:
    known = diagnose(outcome.text)
    killed = outcome.status is not None and outcome.status < 0
    ending = "hangs" if outcome.status is None else f"ends with status {outcome.status}"
    if killed:
        ending = f"dies of signal {-(outcome.status or 0)}"
    message = f"`--version` {ending}. {known.cause if known else outcome.excerpt}".strip()
    if situation.on_cann:
        toolkit = situation.toolkit.version if situation.toolkit else None
        driver = situation.survey.driver_version
        message += f" Driver {driver or 'unknown'}, CANN {toolkit or 'unknown'}."
    # A wrapper script may not know --version and still serve.
    return Finding("engine", error_if(known or killed), message, known.fix if known else _REBUILD)


def _cpu_only(why: str, situation: Situation) -> Finding:
    return Finding(
        "build",
        error_if(situation.wants_npu and not situation.settings.allow_cpu_fallback),
        f"{why}, so the model would run without the NPU.",
        "Build for the NPU with `omni-ascend build --preset auto`.",
    )


def check_build(situation: Situation) -> Iterator[Finding]:
    """Whether the build still fits the chip and the toolkit."""
    preset, family = situation.preset, situation.survey.family
    if not preset:
        return
    if not situation.on_cann:
        if situation.survey.present:
            yield _cpu_only(f"The preset is {preset}", situation)
        return
    if family in FAMILY_PRESETS and preset != (fitting := FAMILY_PRESETS[family]):
        # The source tells only the 310P from the rest.
        yield Finding(
            "build",
            error_if("cann-310p" in (preset, fitting)),
            f"The preset {preset} is for another chip than this {family}.",
            f"Run `omni-ascend build --preset {fitting}`.",
        )
    build, toolkit = situation.build, situation.toolkit
    if build and toolkit and build.toolkit_version != toolkit.version:
        message = (
            f"The engine was built with CANN {build.toolkit_version or 'of an unknown version'}, "
            f"and would run with {toolkit.version or toolkit.home}."
        )
        yield Finding("build", "warning", message, _REBUILD)

"""The engine: whether there is one, whether it starts, and what it was built for."""

from collections.abc import Iterator
from pathlib import Path

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if
from omni_ascend.engine.diagnosis import DEVICE_RULES, diagnose
from omni_ascend.engine.launch import flag_value
from omni_ascend.host import programs
from omni_ascend.host.npu.choice import die_to_probe
from omni_ascend.phrases import phrase
from omni_ascend.support.processes import Outcome
from omni_ascend.toolchain.presets import FAMILY_PRESETS
from omni_ascend.toolchain.revisions import known_faults

_BACKENDS = {"libggml-cpu", "libggml-cann"}


def _rebuild(facts: Facts, preset: str | None = None) -> str:
    command = facts.project.build_command + (f" --preset {preset}" if preset else "")
    return phrase("Run `{command}`.", command=command)


def check_engine(facts: Facts) -> Iterator[Finding]:
    if binary := facts.binary:
        programs.check_executable(binary, facts.project.engine_flag, facts.project.server)
        yield from _try_out(binary, facts)
    elif facts.preset:
        state = "To be brought up to date" if facts.last_build else "Not built yet"
        yield Finding(
            "engine",
            "next",
            phrase("{state}; the preset is {preset}.", state=state, preset=facts.preset),
            _rebuild(facts),
        )
        if faults := known_faults(facts.settings.ref or ""):
            yield Finding("engine", "warning", faults, "Leave out --ref.")
    else:
        fix = "Name the chip with --preset, or pass --preset cpu to do without the NPU."
        yield Finding("engine", "error", "No supported chip was identified to build for.", fix)


def _try_out(binary: Path, facts: Facts) -> Iterator[Finding]:
    dies = facts.assignment.dies
    die = dies[0] if dies else die_to_probe(facts.survey, facts.settings.devices)
    environment = programs.on_die(programs.engine_environment(binary, facts.toolkit), die)
    libraries = programs.linked_libraries(binary, environment)
    if missing := [name for name, found in libraries.items() if not found]:
        known = diagnose("\n".join(f"{name}: cannot open shared object file" for name in missing))
        message = phrase("The engine cannot find {missing}.", missing=", ".join(missing))
        yield Finding("libraries", "error", message, known.fix if known else _rebuild(facts))
        return
    outcome = programs.ask_version(binary, environment, facts.engine_flags)
    if outcome.status != 0:
        yield _does_not_start(outcome, facts)
        return
    version = programs.version_line(outcome)
    yield Finding(
        "engine",
        "ok",
        phrase("{binary} starts ({version}).", binary=binary, version=version or "version unknown"),
    )
    if faults := known_faults((facts.build and facts.build.commit) or version):
        yield Finding("engine", "warning", faults, _rebuild(facts))
    linked = {name.partition(".")[0] for name in libraries}
    # A build that loads its backends at run time links neither.
    if facts.settings.engine and dies and linked & _BACKENDS == {"libggml-cpu"}:
        yield _cpu_only("The engine has no CANN backend", facts)
    elif dies and facts.on_cann and _misses_die(binary, environment, outcome):
        cause = diagnose(outcome.text, DEVICE_RULES) or (
            "Check the driver and the device nodes, and that the engine was built for CANN."
        )
        yield _cpu_only(
            phrase("The engine does not find {label}", label=dies[0].label),
            facts,
            "engine",
            str(cause),
        )
    elif known := diagnose(outcome.text):
        yield Finding("engine", "warning", known.cause, known.fix)


def _misses_die(binary: Path, environment: dict[str, str], version: Outcome) -> bool:
    """CANN can also count no device without an error, which only the list shows."""
    complains = diagnose(version.text, DEVICE_RULES) is not None
    return complains or programs.finds_no_device(binary, environment)


def check_offloading(facts: Facts) -> Iterator[Finding]:
    flags = facts.engine_flags
    no_layers = flag_value(flags, "-ngl", "--gpu-layers", "--n-gpu-layers") == "0"
    if facts.assignment.dies and (no_layers or flag_value(flags, "-dev", "--device") == "none"):
        fix = "Leave out -ngl and --device, or pass --allow-cpu-fallback."
        yield _cpu_only("The engine's flags offload nothing", facts, "engine", fix)


def _does_not_start(outcome: Outcome, facts: Facts) -> Finding:
    known = diagnose(f"{outcome.text}\n{outcome.ending}")
    killed = outcome.status is not None and outcome.status < 0
    message = f"`--version` {outcome.ending}. {known.cause if known else outcome.excerpt}".strip()
    if facts.on_cann:
        toolkit = facts.toolkit.version if facts.toolkit else None
        driver = facts.survey.driver_version
        message += phrase(
            " Driver {driver}, CANN {toolkit}.",
            driver=driver or "unknown",
            toolkit=toolkit or "unknown",
        )
    # A wrapper script may not know --version and still serve.
    return Finding(
        "engine", error_if(known or killed), message, known.fix if known else _rebuild(facts)
    )


def _cpu_only(why: str, facts: Facts, check: str = "build", fix: str = "") -> Finding:
    return Finding(
        check,
        error_if(facts.wants_npu and not facts.settings.allow_cpu_fallback),
        phrase("{why}, so the model would run without the NPU.", why=why),
        fix or _rebuild(facts, "auto"),
    )


def check_build(facts: Facts) -> Iterator[Finding]:
    """Whether the build still fits the chip and the toolkit."""
    preset, family = facts.preset, facts.survey.family
    if not preset:
        return
    if not facts.on_cann:
        if facts.survey.present:
            yield _cpu_only(phrase("The preset is {preset}", preset=preset), facts)
        return
    if family in FAMILY_PRESETS and preset != (fitting := FAMILY_PRESETS[family]):
        # The source tells only the 310P from the rest.
        yield Finding(
            "build",
            error_if("cann-310p" in (preset, fitting)),
            phrase(
                "The preset {preset} is for another chip than this {family}.",
                preset=preset,
                family=family,
            ),
            _rebuild(facts, fitting),
        )
    build, toolkit = facts.build, facts.toolkit
    if build and toolkit and build.toolkit_version != toolkit.version:
        message = phrase(
            "The engine was built with CANN {toolkit_version}, and would run with {version}.",
            toolkit_version=build.toolkit_version or "of an unknown version",
            version=toolkit.version or toolkit.home,
        )
        yield Finding("build", "warning", message, _rebuild(facts))

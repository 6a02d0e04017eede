"""Decide how many engines run, where, and with which flags."""

import re
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from omni_ascend.engine.launch import Launch
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.host.limits import Limits, read_limits
from omni_ascend.host.npu.numa import cpus_near
from omni_ascend.host.npu.survey import Device, Survey, survey_npus
from omni_ascend.host.npu.visibility import VISIBLE_DEVICES
from omni_ascend.models.vocabulary import load_vocabulary
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.service.description import describe_environment, other_device
from omni_ascend.service.assignment import may_use_cpu_instead, take_dies, wants_dies
from omni_ascend.service.installation import Installation
from omni_ascend.service.tuning import Tuning, find_tuning, key_of, set_by_user
from omni_ascend.settings import Settings
from omni_ascend.support.addresses import NODE_NAME, NODE_NAME_RULE

# Each of the engine's HTTP threads keeps a team of this many; hundreds exhaust a container.
_MOST_THREADS = 16
_MOST_VOCODER_THREADS = 8
_OUR_FLAGS = {
    "--host": "--host",
    "--port": "--port",
    "-m": "--model-dir",
    "--model": "--model-dir",
    "-c": "--context",
    "--ctx-size": "--context",
    "--api-key": "--api-key",
}


@dataclass(frozen=True)
class Assembly:
    launches: list[Launch]
    warnings: tuple[str, ...]
    environment: dict[str, Any]


def check_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if ours := _OUR_FLAGS.get(flag.partition("=")[0]):
            raise UsageError(f"The engine's {flag} is set by serve.", f"Use {ours}, before the --.")


def node_name(settings: Settings) -> str:
    if not settings.node_name:
        name = re.sub(r"[^A-Za-z0-9_.-]", "", socket.gethostname().partition(".")[0])[:63]
        return name if re.fullmatch(NODE_NAME, name) else "node"
    if not re.fullmatch(NODE_NAME, settings.node_name):
        raise UsageError(
            f"--node-name is {settings.node_name!r}.",
            f"Use {NODE_NAME_RULE}.",
        )
    return settings.node_name


def assemble(
    settings: Settings, installation: Installation, flags: Sequence[str], claims: ExitStack
) -> Assembly:
    """The dies stay claimed for as long as `claims` is open."""
    plain_simulation = installation.simulated and settings.replicas and not settings.devices
    survey = Survey() if plain_simulation else survey_npus()
    groups, warnings = place(settings, installation, survey, claims)
    models, limits = installation.models, read_limits()
    capabilities = Capabilities(
        load_vocabulary(models.llm), settings.context, models.speech, models.vision
    )
    fixed = set_by_user(settings, installation, flags)
    tunings = [find_tuning(settings.home, key_of(installation, dies), fixed) for dies in groups]
    launches = []
    for index, (dies, tuning) in enumerate(zip(groups, tunings, strict=True)):
        pinned = len(dies) == 1 and tuning.applied.get("numa_pinning") != "off"
        cpus = cpus_near(dies[0], limits.cpu_set) if pinned else None
        threads = settings.threads or thread_count(
            limits, cpus, len(groups), tuning.applied.get("threads")
        )
        environment = {"OMNI_T2W_THREADS": str(min(threads, _MOST_VOCODER_THREADS))}
        environment |= tuning.variables | installation.environment
        if dies:
            environment[VISIBLE_DEVICES] = ",".join(str(die.logical_id) for die in dies)
        launches.append(
            Launch(
                program=installation.program,
                model=models.llm,
                capabilities=capabilities,
                threads=threads,
                folder=settings.home / "run" / f"engine-{index}",
                log=settings.home / "logs" / f"engine-{index}.log",
                environment=environment,
                flags=(*_our_flags(settings, dies, tuning, "flash_attention" in fixed), *flags),
                assets=installation.assets,
                device=" + ".join(die.label for die in dies) or other_device(installation),
                cpus=cpus,
                needs_npu=bool(dies),
                allow_cpu_fallback=settings.allow_cpu_fallback,
            )
        )
    facts = describe_environment(settings, installation, survey, groups[0], launches[0])
    facts |= {"tuning": tunings[0].applied, "tuning_overridden": tunings[0].overridden}
    warnings += dict.fromkeys(warning for tuning in tunings for warning in tuning.warnings)
    return Assembly(launches, (*installation.warnings, *warnings), facts)


def thread_count(
    limits: Limits, cpus: frozenset[int] | None, engines: int = 1, wanted: int | None = None
) -> int:
    """Never more than an engine's share of the CPUs, even if it was tuned with all of them."""
    share = min(limits.cpus // engines, len(cpus or limits.cpu_set))
    return max(1, min(share, wanted or _MOST_THREADS))


def place(
    settings: Settings, installation: Installation, survey: Survey, claims: ExitStack
) -> tuple[list[list[Device]], list[str]]:
    """The dies of each engine; none for an engine on the CPU."""
    count = settings.replicas or 1
    without_dies: list[list[Device]] = [[] for _ in range(count)]
    preset = installation.build.preset if installation.build else ""
    if not wants_dies(settings, survey, preset):
        unused = f"The engine was built with --preset {preset}, so the NPU is not used."
        return without_dies, [unused] if survey.present else []
    try:
        dies, warnings = take_dies(survey, settings.devices, count, claims)
    except OmniError as error:
        steps_aside = installation.simulated and not settings.devices
        if not (steps_aside or may_use_cpu_instead(settings, survey)):
            raise
        return without_dies, [f"No NPU is used. {error.cause}"]
    if settings.split_mode:
        warnings.append(
            "One engine is split over several dies. Others have seen that crash or garble text, "
            "and none a gain; leave out --split-mode unless the model does not fit."
        )
        return [dies], warnings
    return [[die] for die in dies], warnings


def _our_flags(
    settings: Settings, dies: list[Device], tuning: Tuning, user_sets_attention: bool
) -> list[str]:
    # Flash attention gives NaNs on long prompts in revisions that lack its fix.
    attention = tuning.applied.get("flash_attention", "off" if dies else None)
    flags = ["-fa", attention] if attention and not user_sets_attention else []
    return [*flags, "--split-mode", settings.split_mode] if settings.split_mode else flags

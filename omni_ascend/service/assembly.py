"""Decide how many engines run, where, and with which flags."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from omni_ascend.engine.launch import Launch
from omni_ascend.engine.sleeping import SleepingEngine
from omni_ascend.engine.spare import SpareEngine
from omni_ascend.engine.supervisor import Engine
from omni_ascend.engine.text.slots import TextEngine
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.claims import claim
from omni_ascend.host.npu.survey import VISIBLE_DEVICES, Survey, survey_npus
from omni_ascend.models.vocabulary import load_chat_template, load_vocabulary
from omni_ascend.phrases import phrase
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.service.assignment import (
    SPLIT_RISK,
    assign_cpus,
    assign_dies,
    check_engines_fit,
    engine_megabytes,
    engines_that_fit,
    has_room_now,
    may_use_cpu_instead,
    memory_taken,
    thread_count,
)
from omni_ascend.service.description import describe_environment, other_device
from omni_ascend.service.installation import Installation
from omni_ascend.service.text_assembly import choose_text_engine, text_engine
from omni_ascend.service.tuning import Tuning, find_tuning, key_of, set_by_user
from omni_ascend.settings import Settings

_MOST_VOCODER_THREADS = 8


@dataclass(frozen=True)
class Assembly:
    engines: list[Engine]
    warnings: tuple[str, ...]
    environment: dict[str, Any]
    text_engine: TextEngine | None = None


def assemble(
    settings: Settings, installation: Installation, flags: Sequence[str], claims: ExitStack
) -> Assembly:
    """The dies stay claimed for as long as `claims` is open."""
    plain_simulation = installation.simulated and settings.replicas and not settings.devices
    survey = Survey() if plain_simulation else survey_npus()
    models, limits = installation.models, read_limits()
    megabytes = engine_megabytes(models.size_bytes, settings.context)
    groups, warnings = _claim_dies(settings, installation, survey, megabytes, claims)
    capabilities = Capabilities(
        load_vocabulary(models.llm),
        settings.context,
        "A",
        models.speech,
        models.vision,
        chat_template=load_chat_template(models.llm),
    )
    fixed = set_by_user(settings, installation, flags)
    text_tuning = find_tuning(settings.home, key_of(installation, groups[0]), fixed)
    text = choose_text_engine(settings, installation, groups, megabytes, text_tuning)
    if problem := text.place.problem:
        warnings.append(phrase("The text engine does not run. {problem}", problem=problem))
    elif text.place.is_alone:
        groups = [dies for dies in groups if text.place.die not in dies]
    for dies in groups:
        check_engines_fit(dies, settings.engines_per_device or 1, megabytes)
    groups *= settings.engines_per_device or 1
    # A second engine for each die that has the memory.
    spares = [
        dies for dies in groups if (engines_that_fit(dies, megabytes, text.takes_of(dies)) or 0) > 1
    ]
    engines: list[Engine] = []
    tunings = []
    for index, dies in enumerate(groups if settings.engines_per_device else groups + spares):
        tuning = find_tuning(settings.home, key_of(installation, dies), fixed)
        tunings.append(tuning)
        cpus = None if tuning.applied.get("numa_pinning") == "off" else assign_cpus(dies, limits)
        threads = settings.threads or thread_count(
            limits, cpus, len(groups), tuning.applied.get("threads")
        )
        environment = {"OMNI_T2W_THREADS": str(min(threads, _MOST_VOCODER_THREADS))}
        environment |= tuning.variables | installation.environment
        if dies:
            environment[VISIBLE_DEVICES] = ",".join(str(die.logical_id) for die in dies)
        launch = Launch(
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
        if index < len(groups):
            taken = partial(memory_taken, dies, megabytes)
            engines.append(SleepingEngine(str(index), launch, settings, lack_of_memory=taken))
        else:
            has_memory = partial(has_room_now, dies, megabytes)
            engines.append(SpareEngine(str(index), launch, settings, has_memory))
    facts = describe_environment(settings, installation, survey, groups[0], engines[0].launch)
    facts |= {"tuning": tunings[0].applied, "tuning_overridden": tunings[0].overridden}
    warnings += dict.fromkeys(warning for tuning in tunings for warning in tuning.warnings)
    return Assembly(
        engines,
        (*installation.warnings, *warnings),
        facts,
        text_engine(settings, text, engines[0].launch, text_tuning),
    )


def _claim_dies(
    settings: Settings,
    installation: Installation,
    survey: Survey,
    megabytes: int,
    claims: ExitStack,
) -> tuple[list[list[Device]], list[str]]:
    """The dies of each engine, and any warnings."""
    with ExitStack() as taken:
        obtain = partial(claim, held=taken)
        assignment = assign_dies(settings, survey, installation.preset, obtain, megabytes)
        if problem := assignment.problem:
            steps_aside = installation.simulated and not settings.devices
            if not (steps_aside or may_use_cpu_instead(settings, survey)):
                raise problem
            return assignment.engines, [phrase("No NPU is used. {cause}", cause=problem.cause)]
        claims.enter_context(taken.pop_all())
    warnings = list(assignment.warnings)
    if survey.present and not assignment.dies:
        warnings.append(
            phrase(
                "The engine was built with --preset {preset}, so the NPU is not used.",
                preset=installation.preset,
            )
        )
    elif survey.visibility_problem:
        warnings.append(str(survey.visibility_problem))
    if settings.split_mode:
        warnings.append(
            f"One engine is split over several dies. {SPLIT_RISK} "
            "Leave out --split-mode unless the model does not fit."
        )
    return assignment.engines, warnings


def _our_flags(
    settings: Settings, dies: list[Device], tuning: Tuning, user_sets_attention: bool
) -> list[str]:
    # Flash attention gives NaNs on long prompts in revisions that lack its fix.
    attention = tuning.applied.get("flash_attention", "off" if dies else None)
    flags = ["-fa", attention] if attention and not user_sets_attention else []
    return [*flags, "--split-mode", settings.split_mode] if settings.split_mode else flags

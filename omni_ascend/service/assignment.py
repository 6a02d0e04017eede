"""Which dies and CPUs each engine gets. `serve` claims them; `doctor` and `tune` only look."""

from collections.abc import Sequence
from dataclasses import dataclass

from omni_ascend.errors import OmniError, UnavailableError
from omni_ascend.host.limits import Limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.choice import USUAL_ENGINE_MB, Obtain, choose_dies
from omni_ascend.host.npu.driver import cpus_near
from omni_ascend.host.npu.survey import Survey, survey_npus
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.toolchain.presets import FAMILY_PRESETS

# Each of the engine's HTTP threads keeps a team of this many; hundreds exhaust a container.
_MOST_THREADS = 16
# Keys and values of 36 layers with 8 heads of 128 halves.
_CACHE_BYTES_PER_TOKEN = 2 * 36 * 8 * 128 * 2
WORKING_MB = 2000
USUAL_TEXT_SLOTS = 4
SPLIT_RISK = "Others have seen that crash or garble text, and none a gain."


@dataclass(frozen=True)
class Assignment:
    engines: list[list[Device]]  # the dies of each; none for an engine on the CPU
    warnings: Sequence[str] = ()
    problem: OmniError | None = None  # why there are no dies, although they are wanted

    @property
    def dies(self) -> list[Device]:
        return [die for dies in self.engines for die in dies]


@dataclass(frozen=True)
class TextPlace:
    die: Device | None = None  # none on the CPU
    is_alone: bool = False  # then no omni engine runs on that die
    problem: str = ""  # why the text engine does not run


def built_for_npu(survey: Survey, preset: str | None) -> bool:
    """An engine without a `preset` comes from elsewhere, and is taken to fit this machine."""
    return preset in FAMILY_PRESETS.values() if preset else survey.present


def wants_dies(settings: Settings, survey: Survey, preset: str | None) -> bool:
    return built_for_npu(survey, preset) or bool(settings.devices)


def may_use_cpu_instead(settings: Settings, survey: Survey) -> bool:
    """Not beside busy dies: without one of its own, the engine would spread over them."""
    return settings.allow_cpu_fallback and not (settings.devices or survey.devices)


def assign_dies(
    settings: Settings,
    survey: Survey,
    preset: str | None,
    obtain: Obtain,
    megabytes: int = USUAL_ENGINE_MB,
) -> Assignment:
    count = settings.replicas or 1
    on_cpu: list[list[Device]] = [[] for _ in range(count)]
    if not wants_dies(settings, survey, preset):
        return Assignment(on_cpu)
    try:
        dies, warnings = choose_dies(survey, settings.devices, count, obtain, megabytes)
    except OmniError as problem:
        return Assignment(on_cpu, problem=problem)
    return Assignment([dies] if settings.split_mode else [[die] for die in dies], warnings)


def assign_cpus(dies: Sequence[Device], limits: Limits) -> frozenset[int] | None:
    """The CPUs to pin an engine to. One that is split over dies has no nearest node."""
    return cpus_near(dies[0].bus_id, limits.cpu_set) if len(dies) == 1 else None


def thread_count(
    limits: Limits, cpus: frozenset[int] | None, engines: int = 1, wanted: int | None = None
) -> int:
    """Never more than an engine's share of the CPUs, even if it was tuned with all of them."""
    share = min(limits.cpus // engines, len(cpus or limits.cpu_set))
    return max(1, min(share, wanted or _MOST_THREADS))


def engine_megabytes(model_bytes: int, context: int) -> int:
    """An estimate of what one engine takes of its die."""
    return (model_bytes + context * _CACHE_BYTES_PER_TOKEN) // 2**20 + WORKING_MB


def text_engine_megabytes(weight_bytes: int, context: int, slots: int) -> int:
    return engine_megabytes(weight_bytes, context * slots)


def place_text_engine(
    settings: Settings, engines: Sequence[list[Device]], omni_mb: int, text_mb: int
) -> TextPlace:
    """`engines` has the dies that the omni engines would get, and `omni_mb` what one takes."""
    if not engines[0]:
        return TextPlace()
    if settings.split_mode:
        return TextPlace(problem="It cannot go with --split-mode.")
    dies = [die for (die,) in engines]
    if settings.devices and len(dies) > 1:
        for die in reversed(dies):
            if engines_that_fit([die], text_mb) != 0:
                return TextPlace(die, is_alone=True)
    die = max(reversed(dies), key=lambda each: each.memory_free_mb)
    if not die.memory_total_mb:
        return TextPlace(problem="The die's memory is unknown. Name a second die with --devices.")
    left = die.memory_free_mb - omni_mb * (settings.engines_per_device or 1)
    if left >= text_mb:
        return TextPlace(die)
    return TextPlace(
        problem=phrase(
            "It needs about {needed} MB, and the omni engine leaves {left} MB of die {die}. "
            "Name a second die with --devices, or lower --text-slots or --context.",
            needed=text_mb,
            left=max(left, 0),
            die=die.logical_id,
        )
    )


def engines_that_fit(dies: Sequence[Device], megabytes: int, taken_mb: int = 0) -> int | None:
    """None if there is no die, or it does not tell its memory."""
    if not dies or not all(die.memory_total_mb for die in dies):
        return None
    return max(sum(die.memory_free_mb for die in dies) - taken_mb, 0) // megabytes


def check_engines_fit(dies: Sequence[Device], count: int, megabytes: int) -> None:
    fit = engines_that_fit(dies, megabytes)
    if count > 1 and fit is not None and fit < count:
        raise OmniError(
            phrase(
                "{count} engines need about {needed} MB, and {free} MB is free on die {die}.",
                count=count,
                needed=count * megabytes,
                free=dies[0].memory_free_mb,
                die=dies[0].logical_id,
            ),
            "Lower --engines-per-device or --context, or choose a smaller --variant.",
        )


def has_room_now(dies: Sequence[Device], megabytes: int) -> bool:
    """Others may have taken the memory since the server started."""
    return bool(engines_that_fit(_as_they_are_now(dies), megabytes))


def memory_taken(dies: Sequence[Device], megabytes: int) -> OmniError | None:
    """For an engine that has run on `dies`, and so needs no more than they had free then."""
    needed = min(megabytes, sum(die.memory_free_mb for die in dies) - WORKING_MB // 2)
    now = _as_they_are_now(dies) if needed > 0 else []
    if engines_that_fit(now, needed) != 0:
        return None
    return UnavailableError(
        phrase(
            "The model was unloaded while nobody used it, and another job has taken its memory: "
            "it needs about {needed} MB, and {free} MB is free on die {die}.",
            needed=needed,
            free=sum(die.memory_free_mb for die in now),
            die=dies[0].logical_id,
        ),
        "Try again when that job has ended. `npu-smi info` on the server shows it.",
        reason=Reason.NPU_MEMORY_TAKEN,
    )


def _as_they_are_now(dies: Sequence[Device]) -> list[Device]:
    ours = {die.logical_id for die in dies}
    return [die for die in survey_npus().devices if die.logical_id in ours]

"""Decide whether dies are needed, take them, and keep other servers off them."""

from contextlib import ExitStack

from omni_ascend.host.npu.choice import choose_dies
from omni_ascend.host.npu.claims import claim
from omni_ascend.host.npu.survey import Device, Survey
from omni_ascend.settings import Settings
from omni_ascend.toolchain.presets import FAMILY_PRESETS


def wants_dies(settings: Settings, survey: Survey, preset: str | None) -> bool:
    """An engine without a `preset` comes from elsewhere, and is taken to fit this machine."""
    on_cann = preset in FAMILY_PRESETS.values() if preset else survey.present
    return on_cann or bool(settings.devices)


def may_use_cpu_instead(settings: Settings, survey: Survey) -> bool:
    """Not beside busy dies: without one of its own, the engine would spread over them."""
    return settings.allow_cpu_fallback and not (settings.devices or survey.devices)


def take_dies(
    survey: Survey, devices: str | None, wanted: int, claims: ExitStack
) -> tuple[list[Device], list[str]]:
    """The dies, held for as long as `claims` is open, and any warnings."""
    with ExitStack() as taken:
        dies, warnings = choose_dies(survey, devices, wanted, lambda die: claim(die, taken))
        claims.enter_context(taken.pop_all())
    if survey.visibility_problem:
        warnings.append(str(survey.visibility_problem))
    return dies, warnings

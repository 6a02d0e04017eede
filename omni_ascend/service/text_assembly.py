"""Decide whether the text engine runs, where, and with which flags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from omni_ascend.engine.launch import Launch, flag_value
from omni_ascend.engine.text.launch import TextLaunch
from omni_ascend.engine.text.slots import TextEngine
from omni_ascend.errors import OmniError
from omni_ascend.host import programs
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.service.assignment import (
    USUAL_TEXT_SLOTS,
    TextPlace,
    assign_cpus,
    memory_taken,
    place_text_engine,
    text_engine_megabytes,
)
from omni_ascend.service.description import other_device
from omni_ascend.service.installation import Installation, find_text_engine
from omni_ascend.service.tuning import Tuning
from omni_ascend.settings import Settings
from omni_ascend.settings.keys import new_key

# Of the flags after `--`, these hold for both kinds, so that their answers are alike.
_SAMPLING_FLAGS = ("--temp", "--top-k", "--top-p", "--min-p", "--repeat-penalty", "--seed")


@dataclass(frozen=True)
class TextChoice:
    """Without an `installation` it does not run. The `place` then has the problem, if any."""

    place: TextPlace
    installation: Installation | None = None
    slots: int = 0
    megabytes: int = 0

    def takes_of(self, dies: Sequence[Device]) -> int:
        return self.megabytes if self.place.die in dies else 0


def choose_text_engine(
    settings: Settings,
    omni: Installation,
    engines: Sequence[list[Device]],
    omni_mb: int,
    tuning: Tuning,
) -> TextChoice:
    """A built one that has gone does not stop the start."""
    try:
        installation = find_text_engine(settings, omni)
    except OmniError as error:
        return TextChoice(TextPlace(problem=str(error)))
    if not installation:
        return TextChoice(TextPlace())
    # The tuned number may no longer fit, as with a larger --context.
    for unless_set in (tuning.applied.get("text_slots", USUAL_TEXT_SLOTS), USUAL_TEXT_SLOTS):
        slots = settings.text_slots or unless_set
        megabytes = text_engine_megabytes(omni.models.text_bytes, settings.context, slots)
        place = place_text_engine(settings, engines, omni_mb, megabytes)
        if not place.problem:
            return TextChoice(place, installation, slots, megabytes)
    return TextChoice(place)


def text_engine(
    settings: Settings, choice: TextChoice, omni: Launch, tuning: Tuning
) -> TextEngine | None:
    if not (installation := choice.installation):
        return None
    die = choice.place.die
    # Upstream lacks the fix for flash attention's NaNs on CANN.
    attention = tuning.applied.get("text_flash_attention", "off" if die else None)
    flags = ["-fa", attention] if attention else []
    for flag in _SAMPLING_FLAGS:
        flags += [flag, value] if (value := flag_value(omni.flags, flag)) else []
    launch = TextLaunch(
        program=installation.program,
        model=omni.model,
        capabilities=replace(omni.capabilities, speech=False, kind="text"),
        threads=omni.threads,
        folder=omni.folder.with_name("engine-text"),
        log=omni.log.with_name("engine-text.log"),
        environment=programs.on_die(installation.environment, die),
        flags=tuple(flags),
        device=die.label if die else other_device(installation),
        cpus=assign_cpus([die], read_limits()) if die else None,
        needs_npu=bool(die),
        allow_cpu_fallback=settings.allow_cpu_fallback,
        key=new_key(),
        slots=choice.slots,
        vision=installation.models.vision_file,
    )
    taken = partial(memory_taken, [die] if die else [], choice.megabytes)
    return TextEngine(launch, settings, lack_of_memory=taken)

"""What the settings would lead to on this machine. Each fact is looked up once, when needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.cann.toolkits import Toolkit
from omni_ascend.host.limits import Limits, read_limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.choice import USUAL_ENGINE_MB
from omni_ascend.host.npu.claims import is_claimed
from omni_ascend.host.npu.survey import Survey
from omni_ascend.models.download.run import size_fault
from omni_ascend.models.folder import ModelSet, inspect_folder
from omni_ascend.models.lockfile import Lock, LockedFile, load_lock
from omni_ascend.service.assignment import (
    USUAL_TEXT_SLOTS,
    Assignment,
    TextPlace,
    assign_dies,
    built_for_npu,
    engine_megabytes,
    may_use_cpu_instead,
    place_text_engine,
    text_engine_megabytes,
    wants_dies,
)
from omni_ascend.service.installation import toolkit_for
from omni_ascend.settings import Settings
from omni_ascend.settings.serve_record import ServeRecord, running_serve
from omni_ascend.toolchain.presets import choose_preset
from omni_ascend.toolchain.projects import OMNI_ENGINE, TEXT_ENGINE, Project
from omni_ascend.toolchain.record import BuildRecord, current_build


@dataclass
class Facts:
    settings: Settings
    survey: Survey
    speech: bool = True
    # `up` is about to download, which replaces damaged files.
    will_download: bool = False
    engine_flags: Sequence[str] = ()
    build_text_engine: bool = False
    project: Project = OMNI_ENGINE

    @cached_property
    def limits(self) -> Limits:
        return read_limits()

    @cached_property
    def running(self) -> ServeRecord | None:
        return running_serve(self.settings.home)

    @cached_property
    def last_build(self) -> BuildRecord | None:
        return None if self.settings.engine else current_build(self.settings.home, self.project)

    @property
    def needs_build(self) -> bool:
        settings, build = self.settings, self.last_build
        if settings.engine:
            return False
        if not build or settings.source or settings.ref:
            return True
        return settings.preset not in ("auto", build.preset)

    @property
    def build(self) -> BuildRecord | None:
        """The finished build that would serve."""
        return None if self.needs_build else self.last_build

    @property
    def binary(self) -> Path | None:
        return self.build.binary if self.build else self.settings.engine

    @cached_property
    def text(self) -> "Facts | None":
        """The same facts of the text engine, if one would serve."""
        settings = self.settings
        asked = self.build_text_engine or settings.text_source
        own = replace(
            settings,
            engine=settings.text_engine,
            source=settings.text_source,
            ref=None,
            preset=settings.preset if asked else "auto",
        )
        facts = replace(self, settings=own, project=TEXT_ENGINE, engine_flags=())
        return facts if not settings.no_text_engine and (asked or facts.binary) else None

    @cached_property
    def preset(self) -> str | None:
        """None for an engine from elsewhere, and where no preset fits the chip."""
        if not self.needs_build:
            return self.build.preset if self.build else None
        try:
            return choose_preset(self.settings.preset, self.survey).preset
        except OmniError:
            return None

    @property
    def on_cann(self) -> bool:
        return built_for_npu(self.survey, self.preset)

    @property
    def wants_npu(self) -> bool:
        return wants_dies(self.settings, self.survey, self.preset)

    @property
    def needs_npu(self) -> bool:
        """Whether `serve` would stop for want of a die."""
        return self.wants_npu and not may_use_cpu_instead(self.settings, self.survey)

    @cached_property
    def toolkit(self) -> Toolkit | None:
        return toolkit_for(self.settings, self.build)

    def is_ours(self, die: Device) -> bool:
        return self.running is not None and is_claimed(die, self.running.pid)

    def is_available(self, die: Device) -> bool:
        return self.is_ours(die) or not is_claimed(die)

    @cached_property
    def idle_survey(self) -> Survey:
        """As if this home's own server had stopped."""
        devices = tuple(
            replace(die, memory_used_mb=0) if self.is_ours(die) else die
            for die in self.survey.devices
        )
        return replace(self.survey, devices=devices)

    @cached_property
    def assignment(self) -> Assignment:
        try:
            needed = engine_megabytes(self.model_bytes, self.settings.context)
        except OmniError:  # the check of the weights tells that
            needed = USUAL_ENGINE_MB
        return assign_dies(self.settings, self.idle_survey, self.preset, self.is_available, needed)

    @cached_property
    def text_megabytes(self) -> int:
        if self.models and not self.to_fetch:
            weights = self.models.text_bytes
        else:
            weights = sum(file.size for file in self.pinned if file.role in ("llm", "vision"))
        slots = self.settings.text_slots or USUAL_TEXT_SLOTS
        return text_engine_megabytes(weights, self.settings.context, slots)

    @cached_property
    def text_place(self) -> TextPlace:
        if not self.text:
            return TextPlace()
        omni = engine_megabytes(self.model_bytes, self.settings.context)
        return place_text_engine(self.settings, self.assignment.engines, omni, self.text_megabytes)

    @property
    def omni_dies(self) -> list[Device]:
        place = self.text_place
        return [die for die in self.assignment.dies if not (place.is_alone and die == place.die)]

    @property
    def engines(self) -> int:
        return len(self.assignment.engines)

    @cached_property
    def lock(self) -> Lock:
        return load_lock(self.settings.lock)

    @cached_property
    def models(self) -> ModelSet | None:
        """None unless `serve` would accept the model folder as it is."""
        lock = self.lock
        try:
            return inspect_folder(self.settings.models, lock, self.settings.variant)
        except OmniError:
            return None

    @property
    def has_own_weights(self) -> bool:
        """A whole folder that the user names need not match the lock, and is not replaced."""
        if not self.settings.model_dir or self.settings.lock or not self.models:
            return False
        return self.models.vision and (self.models.speech or not self.speech)

    @property
    def pinned(self) -> list[LockedFile]:
        return self.lock.select(self.settings.variant, speech=self.speech)

    @cached_property
    def to_fetch(self) -> list[LockedFile]:
        if self.has_own_weights:
            return []
        return [file for file in self.pinned if size_fault(self.settings.models, file)]

    @property
    def model_bytes(self) -> int:
        if self.models and not self.to_fetch:
            return self.models.size_bytes
        return sum(file.size for file in self.pinned)

"""The place where `tune` runs its trials, and the servers that it starts there."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from omni_ascend.cli.child_serve import child_serve
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.evaluation.tune.trials import TEXT_CLIENTS, TEXT_SETTINGS, Machine
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.choice import named_ids
from omni_ascend.host.npu.claims import is_claimed
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.phrases import phrase
from omni_ascend.service.assignment import (
    assign_cpus,
    assign_dies,
    engine_megabytes,
    may_use_cpu_instead,
    thread_count,
)
from omni_ascend.service.installation import Installation, find_installation
from omni_ascend.service.preflight import check_flags
from omni_ascend.service.text_assembly import TextChoice, choose_text_engine
from omni_ascend.service.tuning import Tuning, key_of, save_tuning, set_by_user
from omni_ascend.settings import Settings
from omni_ascend.settings.serve_record import running_serve
from omni_ascend.toolchain.record import build_folder

_PASSED_ON = (
    "engine",
    "variant",
    "lock",
    "toolkit",
    "context",
    "threads",
    "allow_cpu_fallback",
    "start_timeout",
    "text_engine",
    "text_slots",
)


class TrialServers:
    def __init__(self, settings: Settings, flags: Sequence[str], *, simulate: bool) -> None:
        check_flags(flags)
        self._settings, self._flags = settings, flags
        self._mode = ["--simulate"] if simulate else []
        installation = find_installation(settings, simulate=simulate)
        self._dies = self._free_dies(installation.preset)
        self.key = key_of(installation, self._dies)
        limits = read_limits()
        near = assign_cpus(self._dies, limits)
        text = self._text_engine(installation, settings.text_slots)
        wider = self._text_engine(installation, TEXT_CLIENTS)
        problems = {"text_slots": wider.place.problem}
        if text.place.problem:
            problems = dict.fromkeys(TEXT_SETTINGS, text.place.problem)
        self.machine = Machine(
            npu=bool(self._dies),
            speech=installation.models.speech,
            threads=thread_count(limits, near),
            most_threads=thread_count(limits, near, wanted=limits.cpus),
            pinned=near not in (None, limits.cpu_set),
            fixed=set_by_user(settings, installation, flags),
            has_text_engine=bool(text.installation),
            no_room={name: problem for name, problem in problems.items() if problem},
        )

    def _text_engine(self, omni: Installation, slots: int | None) -> TextChoice:
        """On the one die of the trials."""
        settings = replace(self._settings, devices=None, split_mode=None, text_slots=slots)
        megabytes = engine_megabytes(omni.models.size_bytes, settings.context)
        return choose_text_engine(settings, omni, [self._dies], megabytes, Tuning())

    def _free_dies(self, preset: str | None) -> list[Device]:
        """One die that nobody uses, or none for the CPU. Unlike `serve`, it never shares one."""
        settings, survey = self._settings, survey_npus()
        if settings.devices and (ids := named_ids(settings.devices)):
            named = tuple(die for die in survey.devices if die.logical_id in ids)
            if not named:
                raise survey.problem or UsageError(
                    phrase("No die has a logical id in {devices}.", devices=settings.devices),
                    "Run `omni-ascend doctor`.",
                )
            survey = replace(survey, devices=named)
        alone = replace(settings, devices=None, replicas=None, split_mode=None)
        fix = "tune needs the hardware to itself. End the server with `omni-ascend stop` first."
        assignment = assign_dies(alone, survey, preset, lambda die: not is_claimed(die))
        if (problem := assignment.problem) and not may_use_cpu_instead(alone, survey):
            raise OmniError(problem.cause, fix if survey.devices else problem.fix) from problem
        if not assignment.dies and (running := running_serve(settings.home)):
            raise OmniError(
                phrase("A serve (pid {pid}) is running on this machine's CPUs.", pid=running.pid),
                fix,
            )
        return assignment.dies

    @contextmanager
    def start(
        self,
        choices: Mapping[str, str | int],
        seconds: float,
        engines: int = 1,
        *,
        with_text_engine: bool = False,
    ) -> Iterator[Server]:
        """The choices reach it as a saved tuning, just as they will reach the user's `serve`."""
        with tempfile.TemporaryDirectory(prefix="omni-ascend-tune-") as folder:
            home = Path(folder)
            build_folder(home).symlink_to(build_folder(self._settings.home))
            logs = self._settings.home / "logs" / "tune"
            logs.mkdir(parents=True, exist_ok=True)
            (home / "logs").symlink_to(logs)
            save_tuning(home, self.key, choices)
            settings = {name: getattr(self._settings, name) for name in _PASSED_ON}
            settings["model_dir"] = self._settings.models
            settings["devices"] = self._dies[0].logical_id if self._dies else None
            settings["engines_per_device"] = engines
            if not with_text_engine:
                settings |= {"no_text_engine": "true", "text_engine": None}
            words = [*self._mode, "--", *self._flags, "--temp", "0"]
            with child_serve(home, settings, words, seconds) as child:
                yield Server(child.url)

"""The OMNI_SIMULATOR_* variables, by which a test steers the process."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self, TypeVar

from omni_ascend.simulator.process.command_line import FlagError

PREFIX = "OMNI_SIMULATOR_"
KnobValue = TypeVar("KnobValue", bound=StrEnum)


class Backend(StrEnum):
    CPU = "cpu"
    CANN = "cann"
    CANN_FALLBACK = "cann-fallback"


class InjectedFault(StrEnum):
    EXIT_AT_START = "exit-at-start"
    CRASH_AT_LOAD = "crash-at-load"
    HANG_AT_LOAD = "hang-at-load"
    PREFILL_IGNORED = "prefill-ignored"
    VOCODER_FAILS = "vocoder-fails"
    THREAD_LEAK = "thread-leak"
    MEMORY_LEAK = "memory-leak"
    SAYS_QUESTION_MARKS = "says-question-marks"
    SAYS_NOTHING = "says-nothing"
    FLOODS_NEWLINES = "floods-newlines"
    LONG_CLIPS_DEGENERATE = "long-clips-degenerate"
    CRASH_AT_SPEECH = "crash-at-speech"
    CRASH_IN_SPEECH_WAIT = "crash-in-speech-wait"


@dataclass(frozen=True)
class Knobs:
    journal: Path | None
    script: Path | None
    tokens_per_second: float
    prefill_per_second: float
    load_seconds: float
    vocoder_rtf: float
    speech_idle_seconds: float
    cancel_seconds: float
    tcp_nodelay: bool
    backend: Backend
    device_count: int
    faults: frozenset[InjectedFault]
    log_line: str

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Self:
        def text(name: str) -> str:
            return environment.get(PREFIX + name, "")

        def path(name: str) -> Path | None:
            return Path(text(name)) if text(name) else None

        def number(name: str, default: float) -> float:
            return _number(name, text(name)) if text(name) else default

        devices = environment.get("ASCEND_RT_VISIBLE_DEVICES", "")
        backend = text("BACKEND") or (Backend.CANN if devices else Backend.CPU)
        faults = text("FAULT").replace(",", " ").split()
        return cls(
            journal=path("JOURNAL"),
            script=path("SCRIPT"),
            tokens_per_second=number("TOKENS_PER_SECOND", 0),
            prefill_per_second=number("PREFILL_PER_SECOND", 0),
            load_seconds=number("LOAD_SECONDS", 0),
            vocoder_rtf=number("VOCODER_RTF", 0.01),
            speech_idle_seconds=number("SPEECH_IDLE_SECONDS", 3),
            cancel_seconds=number("CANCEL_SECONDS", 0.1),
            tcp_nodelay=bool(number("TCP_NODELAY", 0)),
            backend=_choice("BACKEND", Backend, backend),
            device_count=devices.count(",") + 1,
            faults=frozenset(_choice("FAULT", InjectedFault, fault) for fault in faults),
            log_line=text("LOG_LINE"),
        )


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise FlagError(f"error: {PREFIX}{name} must be a number from 0 up, not {text!r}")
    return value


def _choice(name: str, choices: type[KnobValue], text: str) -> KnobValue:
    try:
        return choices(text)
    except ValueError:
        raise FlagError(f"error: {PREFIX}{name} takes {', '.join(choices)}, not {text!r}") from None

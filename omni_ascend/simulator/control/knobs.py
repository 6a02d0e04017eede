"""The OMNI_SIMULATOR_* variables, by which a test steers the process."""

import math
import os
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from omni_ascend.simulator.process.command_line import FlagError

PREFIX = "OMNI_SIMULATOR_"
KnobValue = TypeVar("KnobValue", bound=StrEnum)


class Backend(StrEnum):
    CPU = "cpu"
    CANN = "cann"
    CANN_FALLBACK = "cann-fallback"


class Pace(StrEnum):
    UNLIMITED = "unlimited"
    ASCEND_910C = "910c"
    ASCEND_910B3 = "910b3"


# Tokens and prompt positions a second, seconds to load, and seconds for a second of speech.
# The Ascend rows are rounded from what others measured, partly on patched engines.
_PACES = {
    Pace.UNLIMITED: (0, 0, 0, 0.01),
    Pace.ASCEND_910C: (45, 1150, 22, 0.5),
    Pace.ASCEND_910B3: (45, 1150, 22, 0.7),
}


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


class Knobs:
    def __init__(self) -> None:
        self.journal = _path("JOURNAL")
        self.script = _path("SCRIPT")
        tokens, prefill, load, vocoder = _PACES[
            _choice("PACE", Pace, _text("PACE").lower() or Pace.UNLIMITED)
        ]
        self.tokens_per_second = _number("TOKENS_PER_SECOND", tokens)
        self.prefill_per_second = _number("PREFILL_PER_SECOND", prefill)
        self.load_seconds = _number("LOAD_SECONDS", load)
        self.vocoder_rtf = _number("VOCODER_RTF", vocoder)
        self.speech_idle_seconds = _number("SPEECH_IDLE_SECONDS", 3)
        self.cancel_seconds = _number("CANCEL_SECONDS", 0.1)
        self.tcp_nodelay = bool(_number("TCP_NODELAY", 0))
        devices = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "")
        self.device_count = devices.count(",") + 1
        backend = _text("BACKEND") or (Backend.CANN if devices else Backend.CPU)
        self.backend = _choice("BACKEND", Backend, backend)
        faults = _text("FAULT").replace(",", " ").split()
        self.faults = {_choice("FAULT", InjectedFault, fault) for fault in faults}
        self.log_line = _text("LOG_LINE")


def _text(name: str) -> str:
    return os.environ.get(PREFIX + name, "")


def _path(name: str) -> Path | None:
    return Path(text) if (text := _text(name)) else None


def _number(name: str, default: float) -> float:
    text = _text(name)
    try:
        value = float(text or default)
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

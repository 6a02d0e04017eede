"""Replies and faults that a test asks for in the file named by OMNI_SIMULATOR_SCRIPT."""

import json
import os
import re
import sys
import zlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from omni_ascend.simulator.model.description import PREFIX, Description
from omni_ascend.simulator.process import log


class Then(StrEnum):
    FINISH = "finish"
    CRASH = "crash"
    HANG = "hang"
    CRASH_AFTER_TEXT = "crash-after-text"
    HANG_AFTER_TEXT = "hang-after-text"
    FLOOD = "flood"
    BREAK = "break"


class ScriptedSound(StrEnum):
    TONE = "tone"
    SILENT = "silent"
    NAN = "nan"
    DRAWN_OUT = "drawn-out"
    SHORT = "short"
    NONE = "none"


@dataclass(frozen=True)
class ScriptedReply:
    text: str
    scripted: bool = False
    then: Then = Then.FINISH
    sound: ScriptedSound = ScriptedSound.TONE
    tokens_per_second: float | None = None


@dataclass(frozen=True)
class Rule:
    when: str = ""
    started_with: str = ""
    say: str | None = None
    repeat: int = 1
    bare: bool = False
    then: str = Then.FINISH
    once: bool = False
    tokens_per_second: float | None = None
    speech: str = ScriptedSound.TONE


def choose_reply(script: Path | None, description: Description) -> ScriptedReply:
    """Follow the first rule that matches. A broken script ends the process, to fail its test."""
    try:
        scripted = _follow(script, description) if script and script.exists() else None
    except (OSError, TypeError, ValueError, IndexError, re.error) as error:
        log.error(f"cannot follow the simulator's script {script}: {error}")
        os._exit(1)
    return scripted or ScriptedReply(PREFIX + description.reply)


def _follow(script: Path, description: Description) -> ScriptedReply | None:
    for index, fields in enumerate(json.loads(script.read_bytes())):
        rule = Rule(**fields)
        match = re.search(rule.when, description.heard, re.DOTALL)
        if match is None or not re.search(rule.started_with, _start_settings()):
            continue
        if rule.once and not _claim(script, f"{index} {rule}"):
            continue
        text = description.reply if rule.say is None else match.expand(rule.say)
        label = "" if rule.bare else PREFIX
        floods_at_once = rule.then == Then.FLOOD and rule.say is None
        return ScriptedReply(
            "" if floods_at_once else label + text * rule.repeat,
            scripted=rule.say is not None,
            then=Then(rule.then),
            sound=ScriptedSound(rule.speech),
            tokens_per_second=rule.tokens_per_second,
        )
    return None


def _start_settings() -> str:
    ours = (name for name in os.environ if name.startswith(("GGML_", "OMNI_VOC_", "OMNI_T2W_")))
    return " ".join([*sys.argv[1:], *(f"{name}={os.environ[name]}" for name in ours)])


def _claim(script: Path, rule: str) -> bool:
    """A file beside the script remembers a used rule, across engines and restarts."""
    try:
        script.with_name(f"{script.name}.used-{zlib.crc32(rule.encode()):08x}").touch(
            exist_ok=False
        )
    except FileExistsError:
        return False
    return True

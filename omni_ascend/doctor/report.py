"""What a bug report needs. Logs can hold users' words, so none of their lines is copied."""

import os
import platform
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from omni_ascend.doctor.checks import JSON_VERSION, Checkup
from omni_ascend.engine.diagnosis import RULES
from omni_ascend.engine.log import MAX_LOG_BYTES
from omni_ascend.engine.placement import read_placement
from omni_ascend.host.cann.toolkits import find_toolkits
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu import smi
from omni_ascend.host.paths import matching
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings, specs
from omni_ascend.support import files
from omni_ascend.toolchain.compiling import log_path
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import current_build
from omni_ascend.version import VERSION

_HIDDEN = "(hidden)"
# An address can carry a credential anywhere, so only the fact that it is set is told.
_PRIVATE_SETTINGS = ("api_key", "endpoint", "source", "text_source", "mirror", "url")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|COOKIE|AUTH", re.IGNORECASE)
# Striking out anything shorter would shred the report, and so give the secret away.
_SHORTEST_SECRET = 6
_REPORTED_VARIABLES = ("ASCEND_", "GGML_", "LD_LIBRARY_PATH", "MTMD_BACKEND", "OMNI_T2", "OMNI_VOC")
_DIAGNOSED_CHARACTERS = 1 << 20
_ENGINE_START = "Omni HTTP server starting"
_FIRST_SESSION = " activated, mode="


def write_report(path: Path, checkup: Checkup) -> None:
    limits, survey = read_limits(), checkup.survey
    hangs = survey.problem and survey.problem.reason == Reason.NPU_SMI_TIMEOUT
    report = {
        "omni_ascend": VERSION,
        "python": platform.python_version(),
        "system": platform.platform(),
        **checkup.as_json(),
        "driver": survey.driver_version,
        "npu_smi": {} if hangs else smi.read_verbatim(),
        "toolkits": [asdict(toolkit) for toolkit in find_toolkits()],
        "limits": asdict(limits) | {"cpu_set": len(limits.cpu_set)},
        "variables": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_REPORTED_VARIABLES) and not _SECRET_NAME.search(name)
        },
        **(_home_facts(checkup.settings) if checkup.settings else {}),
    }
    files.write_record(path, JSON_VERSION, _scrubbed(report, _secrets(checkup.settings)))


def _home_facts(settings: Settings) -> dict[str, Any]:
    build, text_build = current_build(settings.home), current_build(settings.home, TEXT_ENGINE)
    logs = matching(settings.home / "logs", "engine-*.log")
    return {
        "settings": {
            name: _HIDDEN if name in _PRIVATE_SETTINGS else value
            for name, spec in specs().items()
            if (value := getattr(settings, name)) != spec.default
        },
        "build": build and asdict(build),
        "text_build": text_build and asdict(text_build),
        "build_diagnoses": _diagnoses(_tail(log_path(settings.home))),
        "engines": {log.stem: _engine_facts(_tail(log)) for log in logs},
    }


def _tail(path: Path) -> str:
    try:
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - MAX_LOG_BYTES))
            return log.read().decode(errors="replace")
    except OSError:
        return ""


def _engine_facts(log: str) -> dict[str, Any]:
    _, started, last_run = log.rpartition(_ENGINE_START)
    load = last_run.partition(_FIRST_SESSION)[0] if started else ""
    return {
        "starts": log.count(_ENGINE_START),
        "placement": read_placement(load),
        "diagnoses": _diagnoses(log),
    }


def _diagnoses(log: str) -> list[str]:
    recent = log[-_DIAGNOSED_CHARACTERS:]
    return [rule.cause for rule in RULES if re.search(rule.pattern, recent)]


def _secrets(settings: Settings | None) -> list[str]:
    values = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    values += [settings.api_key or ""] if settings else []
    long_enough = {value.strip() for value in values if len(value.strip()) >= _SHORTEST_SECRET}
    return sorted(long_enough, key=len, reverse=True)


def _scrubbed(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(item, secrets) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item, secrets) for item in value]
    if not isinstance(value, str | Path):
        return value
    text = str(value).encode(errors="replace").decode()
    for secret in secrets:
        text = text.replace(secret, _HIDDEN)
    # The error about a wrong setting quotes its value.
    text = re.sub(rf"^((?:{'|'.join(_PRIVATE_SETTINGS)}) in .*?) is .*", r"\1 is wrong.", text)
    text = re.sub(r"(?<=://)\S*@|(?<![^\s/])[^\s/]+@", "", text)
    return re.sub(r"(://[^\s?#]*)[?#]\S*", r"\1", text)

"""What a server runs on and with, for `/status` and for reports."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from omni_ascend.engine.launch import Launch, flag_value
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.survey import Survey
from omni_ascend.models.lockfile import load_lock
from omni_ascend.models.stamps import known_digest
from omni_ascend.service.installation import Installation
from omni_ascend.settings import Settings

# The variables that change how the engine computes, which reports should show.
_SWITCHES = ("GGML_CANN_", "OMNI_T2W_", "OMNI_T2M_", "OMNI_VOC_")


def other_device(installation: Installation) -> str:
    if installation.simulated:
        return "simulator"
    return "cuda" if installation.preset == "cuda" else "cpu"


def describe_environment(
    settings: Settings,
    installation: Installation,
    survey: Survey,
    dies: list[Device],
    first: Launch,
) -> dict[str, Any]:
    build, llm = installation.build, installation.models.llm
    return {
        "chip": dies[0].name if dies else other_device(installation),
        "driver": survey.driver_version,
        "cann": installation.toolkit_version,
        "engine_commit": build.commit if build else None,
        "engine_version": installation.version_line,
        "model": llm.name,
        "model_bytes": llm.stat().st_size,
        **_digest(settings, installation),
        "context": settings.context,
        "threads": first.threads,
        "temperature": _temperature(first.flags_in_effect),
        "pinned_cpus": len(first.cpus or ()),
        "engine_flags": first.flags,
        "engine_variables": {
            name: value for name, value in first.variables().items() if name.startswith(_SWITCHES)
        },
    }


def _digest(settings: Settings, installation: Installation) -> dict[str, str | None]:
    """What is known of the language model's SHA-256 without reading the file."""
    llm = installation.models.llm
    digest, source = None, "unknown"
    if not installation.simulated:
        path = str(llm.relative_to(settings.models))
        pin = next((file for file in load_lock(settings.lock).files if file.path == path), None)
        if digest := known_digest(settings.models, path):
            matches = pin and pin.sha256 == digest
            source = "verified by download" if matches else "measured, and not the pinned one"
        elif pin and pin.size == llm.stat().st_size:
            digest, source = pin.sha256, "pinned, not verified"
    return {"model_sha256": digest, "model_sha256_source": source}


def _temperature(flags: Sequence[str]) -> float | None:
    with suppress(ValueError):
        return float(flag_value(flags, "--temp", "--temperature") or "")
    return None

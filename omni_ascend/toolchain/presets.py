"""Read the bundled CMake presets, and pick one for the hardware.

CMake looks for presets only inside the source folder, which is not ours to write to. So they are
resolved here and passed as -D options.
"""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass

from omni_ascend.errors import OmniError
from omni_ascend.host.npu.survey import Survey, survey_npus
from omni_ascend.phrases import phrase
from omni_ascend.support import files
from omni_ascend.support.processes import run

FAMILY_PRESETS = {"910C": "cann-910c", "910B": "cann-910b", "310P": "cann-310p"}
TOOLKIT_VARIABLE = "ASCEND_TOOLKIT_HOME"
_CHOOSE = (
    "Name the chip with --preset cann-910c, cann-910b or cann-310p, "
    "or pass --preset cpu to build without the NPU."
)


@dataclass(frozen=True)
class PresetChoice:
    preset: str
    reason: str
    soc_type: str | None = None  # the chip's own name, where it was detected

    @property
    def needs_toolkit(self) -> bool:
        return self.preset in FAMILY_PRESETS.values()


def preset_variables(name: str, toolkit_home: str = "") -> dict[str, str]:
    document = json.loads((files.bundled("cmake_presets") / "CMakePresets.json").read_bytes())
    presets = {preset["name"]: preset for preset in document["configurePresets"]}
    variables: dict[str, str] = {}
    while name:
        variables = presets[name].get("cacheVariables", {}) | variables
        name = presets[name].get("inherits", "")
    return {
        # Flags pass through a shell; other values do not.
        key: _expand(value, shlex.quote(toolkit_home) if key.endswith("_FLAGS") else toolkit_home)
        for key, value in variables.items()
    }


def _expand(value: str, toolkit_home: str) -> str:
    environment = os.environ | {TOOLKIT_VARIABLE: toolkit_home}
    return re.sub(r"\$env\{(\w+)\}", lambda macro: environment.get(macro[1], ""), value).strip()


def choose_preset(wanted: str, survey: Survey | None = None) -> PresetChoice:
    if wanted != "auto":
        return PresetChoice(wanted, "it was asked for")
    survey = survey or survey_npus()
    if survey.present:
        return _for_ascend(survey)
    if shutil.which("nvidia-smi") and run(["nvidia-smi", "-L"], silence=10).status == 0:
        return PresetChoice("cuda", "there is an NVIDIA GPU and no Ascend device")
    return PresetChoice("cpu", "no Ascend device or NVIDIA GPU was found")


def _for_ascend(survey: Survey) -> PresetChoice:
    devices = survey.devices or survey.hidden
    for device in devices:
        if device.supported and device.family in FAMILY_PRESETS:
            reason = phrase(
                "device {logical_id} is an Ascend {family} ({name})",
                logical_id=device.logical_id,
                family=device.family,
                name=device.name,
            )
            return PresetChoice(FAMILY_PRESETS[device.family], reason, device.soc_type)
    if devices:
        raise OmniError(
            phrase(
                "The engine does not support this host's Ascend chip, {name}.", name=devices[0].name
            ),
            _CHOOSE,
        )
    problem = phrase(" {cause}", cause=survey.problem.cause) if survey.problem else ""
    if survey.family in FAMILY_PRESETS:
        reason = phrase(
            "the PCI bus has an Ascend {family}, though npu-smi lists no device",
            family=survey.family,
        )
        return PresetChoice(FAMILY_PRESETS[survey.family], f"{reason}.{problem}".rstrip("."))
    raise OmniError(
        phrase(
            "This host has Ascend hardware, but no supported chip could be identified.{problem}",
            problem=problem,
        ),
        f"{_CHOOSE} {survey.problem.fix if survey.problem else ''}".strip(),
    )

"""Where each part of the model really runs, according to the engine's log."""

import os
import re
from collections import Counter

from omni_ascend.phrases import phrase

UNKNOWN = "not logged"
CPU = "CPU"

_MODEL_START = re.compile(r"loaded meta data with .* from (.+?\.gguf)")
# Only names of this form are taken from the log, which can also hold a user's words.
_DEVICE = r"(?:CPU|AMX|(?:CANN|CUDA|ROCm|MUSA|SYCL|Vulkan|MTL|Metal)\d{0,2})"
# "offloaded N/N layers" only echoes the request; the buffers are the evidence.
_BUFFER = re.compile(rf"\b({_DEVICE})(_\w+)? model buffer size\s*=\s*(\d{{1,9}}(?:\.\d+)?) MiB")
_BACKEND_LINES = {
    "audio": re.compile(rf"CLIP using ({_DEVICE}) backend"),
    "vision": re.compile(rf"vision using ({_DEVICE}) backend"),
    "flow": re.compile(rf"(?<!voc_hg2_model: )init_backend device=.*backend=({_DEVICE})"),
    "vocoder": re.compile(rf"voc_hg2_model: (?:init_backend .*backend=)?({_DEVICE})"),
}
# What the engine meant to do, for when it does not log what it did.
_INTENTIONS = {
    "flow": re.compile(r"flow_matching(?: using |暂用)(NPU|GPU|CPU)"),
    "vocoder": re.compile(r"vocoder using (NPU|GPU|CPU)"),
}
# The engine inherits these from us. Without them, both encoders take the first accelerator.
_ENCODER_OVERRIDES = ("MTMD_BACKEND_DEVICE", "Omni_BACKEND_DEVICE")


def read_placement(log: str) -> dict[str, str]:
    llm, tts = _weights(log)
    placement = {"llm": _main_holder(llm), "tts": _main_holder(tts)}
    for part, line in _BACKEND_LINES.items():
        found = line.findall(log) or (_INTENTIONS[part].findall(log) if part in _INTENTIONS else [])
        placement[part] = found[-1] if found else UNKNOWN
    if "GPU init failed, trying CPU mode" in log:
        placement |= {"flow": CPU, "vocoder": CPU}
    # The audio encoder logs through the vision encoder's logger, which is switched on after it.
    alike = not any(name in os.environ for name in _ENCODER_OVERRIDES)
    if alike and placement["audio"] == UNKNOWN != placement["vision"]:
        placement["audio"] = phrase("{vision} (inferred)", vision=placement["vision"])
    return placement


def _weights(log: str) -> tuple[Counter[str], Counter[str]]:
    """Kibibytes on each device, for the first model loaded and for the second."""
    models: list[Counter[str]] = [Counter()]
    for line in log.splitlines():
        if models[-1] and (_MODEL_START.search(line) or "layers to GPU" in line):
            models.append(Counter())
        elif (buffer := _BUFFER.search(line)) and (size := round(float(buffer[3]) * 1024)):
            on_host = buffer[1] == "AMX" or buffer[2] == "_Host"
            models[-1][CPU if on_host else buffer[1]] += size
    return models[0], models[1] if len(models) > 1 else Counter()


def _main_holder(sizes: Counter[str]) -> str:
    if not sizes:
        return UNKNOWN
    if 2 * sizes[CPU] >= sizes.total():
        return CPU
    return "+".join(sorted(sizes.keys() - {CPU}))

"""Where each part of the model really runs, according to the engine's log."""

import re
from collections import Counter

UNKNOWN = "not logged"
CPU = "CPU"
SPEECH_FAILED = "Token2Wav: initialization failed"

_MODEL_START = re.compile(r"loaded meta data with .* from (.+?\.gguf)")
# "offloaded N/N layers" only echoes the request; the buffers are the evidence.
_BUFFER = re.compile(r"(\S+) model buffer size\s*=\s*([\d.]+) MiB")
_BACKEND_LINES = {
    "audio": re.compile(r"CLIP using (\S+) backend"),
    "vision": re.compile(r"vision using (\S+) backend"),
    "flow": re.compile(r"(?<!voc_hg2_model: )init_backend device=.*backend=(\S+)"),
    "vocoder": re.compile(r"voc_hg2_model: (?:init_backend .*backend=)?(CPU|[A-Z]+\d+)"),
}
# What the engine meant to do, for when it does not log what it did.
_INTENTIONS = {
    "flow": re.compile(r"flow_matching(?: using |暂用)(NPU|GPU|CPU)"),
    "vocoder": re.compile(r"vocoder using (NPU|GPU|CPU)"),
}


def read_placement(log: str) -> dict[str, str]:
    llm, tts = _weights(log)
    placement = {"llm": _main_holder(llm), "tts": _main_holder(tts)}
    for part, line in _BACKEND_LINES.items():
        found = line.findall(log) or (_INTENTIONS[part].findall(log) if part in _INTENTIONS else [])
        placement[part] = found[-1] if found else UNKNOWN
    if "GPU init failed, trying CPU mode" in log:
        placement |= {"flow": CPU, "vocoder": CPU}
    return placement


def _weights(log: str) -> tuple[Counter[str], Counter[str]]:
    """Kibibytes on each device, for the first model loaded and for the second."""
    models: list[Counter[str]] = [Counter()]
    for line in log.splitlines():
        if models[-1] and (_MODEL_START.search(line) or "layers to GPU" in line):
            models.append(Counter())
        elif buffer := _BUFFER.search(line):
            on_host = buffer[1].startswith(("CPU", "AMX")) or buffer[1].endswith("_Host")
            models[-1][CPU if on_host else buffer[1]] += round(float(buffer[2]) * 1024)
    return models[0], models[1] if len(models) > 1 else Counter()


def _main_holder(sizes: Counter[str]) -> str:
    if not sizes:
        return UNKNOWN
    if 2 * sizes[CPU] >= sizes.total():
        return CPU
    return "+".join(sorted(sizes.keys() - {CPU}))

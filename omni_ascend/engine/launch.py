"""Everything that is decided about an engine before it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from omni_ascend.protocol.plan import Capabilities

ASSETS = Path("tools/omni/assets")
DEFAULT_VOICE = Path("default_ref_audio/default_ref_audio.wav")
# With the first on, F16 weights give empty answers; with the second, vision can abort.
_SAFE_DEFAULTS = {"GGML_CANN_WEIGHT_NZ": "off", "GGML_CANN_ACL_GRAPH": "off"}
# The model's own. At the engine's 0.8 and 40, answers about media often fall into a loop.
_SAMPLING = ("--temp", "0.6", "--top-k", "20")


@dataclass(frozen=True)
class Launch:
    program: tuple[str, ...]
    model: Path
    capabilities: Capabilities
    threads: int
    # Private to this engine, and emptied at each start.
    folder: Path
    log: Path
    environment: Mapping[str, str] = field(repr=False)
    flags: tuple[str, ...] = ()
    assets: Path | None = None
    device: str = "cpu"
    cpus: frozenset[int] | None = None
    needs_npu: bool = False
    allow_cpu_fallback: bool = False
    # The vocoder's prompt, in place of the one beside `model`.
    voice_cache: Path | None = None
    # That its requests must carry, if the program can ask for one.
    key: str = field(default="", repr=False)

    @property
    def scratch(self) -> Path:
        """The engine's TMPDIR. Two engines that shared one would read each other's input."""
        return self.folder / "tmp"

    @property
    def linked_models(self) -> Path:
        return self.folder.absolute() / "models"

    @property
    def flags_in_effect(self) -> tuple[str, ...]:
        return (*_SAMPLING, *self.flags)

    @property
    def fixed_flags(self) -> list[str]:
        return ["-c", str(self.capabilities.context)]

    def command(self, port: int) -> list[str]:
        # Verbosity 4 is the first to log where the weights went. Later flags override earlier.
        tunable = ["-t", str(self.threads), "-ngl", "99", "-lv", "4", *self.flags_in_effect]
        model = self.linked_models / self.model.name if self.voice_cache else self.model
        fixed = ["-m", str(model), *self.fixed_flags]
        return [*self.program, *tunable, *fixed, "--host", "127.0.0.1", "--port", str(port)]

    def variables(self) -> dict[str, str]:
        return {**_SAFE_DEFAULTS, **self.environment, "TMPDIR": str(self.scratch)}


def flag_value(flags: Sequence[str], *spellings: str) -> str | None:
    """The value that the engine will use: its last."""
    values = [value for flag, value in pairwise(flags) if flag.replace("_", "-") in spellings]
    return values[-1] if values else None

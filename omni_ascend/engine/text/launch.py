"""How the text engine is started. Its defaults would let callers hurt and overhear each other."""

from dataclasses import dataclass
from pathlib import Path

from omni_ascend.engine.launch import Launch

_GUARDS = (
    # In one shared context, a request that fits can still fail all the others.
    "--no-kv-unified",
    # This cache would hand one caller's prompt to any slot.
    *("--cache-ram", "0"),
    # It would otherwise move layers to the CPU, or shrink the context, in silence.
    *("--fit", "off"),
    # We write the prompts, so the model's template must not be able to stop the start.
    *("--no-jinja", "--chat-template", "chatml"),
    *("--no-slots", "--no-webui", "--offline"),
)
# For health checks, and for requests that are still being closed.
_SPARE_HTTP_THREADS = 4


@dataclass(frozen=True)
class TextLaunch(Launch):
    slots: int = 1
    vision: Path | None = None

    @property
    def fixed_flags(self) -> list[str]:
        sizes = {
            "-c": self.capabilities.context * self.slots,
            "-np": self.slots,
            "--threads-http": self.slots + _SPARE_HTTP_THREADS,
        }
        vision = ["--mmproj", str(self.vision)] if self.vision else []
        return [*_GUARDS, *vision, *(str(word) for pair in sizes.items() for word in pair)]

    def variables(self) -> dict[str, str]:
        """It reads every flag from a variable too. The key is kept off the command line."""
        inherited = super().variables().items()
        kept = {name: value for name, value in inherited if not name.startswith("LLAMA_ARG_")}
        return kept | {"LLAMA_API_KEY": self.key}

"""Who asks. Turns, memory, held contexts and cached media are all kept by caller."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Caller:
    # A key's name, or else the address.
    name: str
    # So a new key of the same name is another caller, and inherits nothing.
    key_digest: str = field(default="", repr=False)
    address: str = field(default="", compare=False)

    @property
    def key_name(self) -> str | None:
        return self.name if self.key_digest else None

"""One die, and which kind of Ascend chip a name or a PCI id stands for."""

import re
from dataclasses import dataclass

from omni_ascend.phrases import phrase

SUPPORTED_FAMILIES = ("910C", "910B", "310P")
PCI_VENDOR = "0x19e5"
FAMILY_BY_PCI_ID = {"0xd803": "910C", "0xd802": "910B", "0xd801": "910A", "0xd500": "310P"}
# An idle die shows about 3 GB in use. The process list cannot tell: it hides other containers.
FREE_BELOW_MB = 6000

# The first match wins. A 910C calls itself Ascend910; "910B" with no digit is the first generation.
_FAMILY_BY_NAME = (
    (r"ascend910$|(ascend)?910(c|_93)", "910C"),
    (r"(ascend)?910b\d", "910B"),
    (r"(ascend)?910(pro|premium)?[ab]?$", "910A"),
    (r"(ascend)?310p", "310P"),
    (r"(ascend)?310b", "310B"),
    (r"(ascend)?950", "950"),
)


def family_of(name: str) -> str:
    compact = name.replace(" ", "").lower()
    matches = (family for pattern, family in _FAMILY_BY_NAME if re.match(pattern, compact))
    return next(matches, "unknown")


@dataclass(frozen=True)
class NpuProcess:
    pid: int
    name: str
    memory_mb: int


@dataclass(frozen=True)
class Device:
    """One die. Only `logical_id` may go into ASCEND_RT_VISIBLE_DEVICES."""

    logical_id: int
    card_id: int | None  # None for a die that npu-smi did not list
    chip_id: int  # 0 in tables without that column
    physical_id: int | None  # Phy-ID, or the 310 series' Device
    name: str
    health: str
    bus_id: str | None
    memory_used_mb: int  # HBM if there is any
    memory_total_mb: int  # 0 if the chip does not tell
    processes: tuple[NpuProcess, ...] = ()

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def supported(self) -> bool:
        return self.family in SUPPORTED_FAMILIES

    @property
    def soc_type(self) -> str:
        """The value for the engine's -DSOC_TYPE."""
        if self.family == "910C":
            return "Ascend910"
        return "Ascend" + self.name.replace(" ", "").removeprefix("Ascend")

    @property
    def healthy(self) -> bool:
        """Usable. A warning is a minor fault, and working 310B boards report an alarm."""
        health = self.health.lower()
        return health in ("ok", "warning") or (health == "alarm" and self.family == "310B")

    @property
    def free(self) -> bool:
        return self.memory_total_mb > 0 and self.memory_used_mb < FREE_BELOW_MB

    @property
    def memory_free_mb(self) -> int:
        return self.memory_total_mb - self.memory_used_mb

    @property
    def label(self) -> str:
        if self.card_id is None:
            return phrase(
                "{name} (logical {logical_id})", name=self.name, logical_id=self.logical_id
            )
        physical = "unknown" if self.physical_id is None else self.physical_id
        return phrase(
            "{name} (logical {logical_id}, card {card_id}, chip {chip_id}, physical {physical})",
            name=self.name,
            logical_id=self.logical_id,
            card_id=self.card_id,
            chip_id=self.chip_id,
            physical=physical,
        )

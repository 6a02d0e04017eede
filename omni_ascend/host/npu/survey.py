"""The machine's NPUs, or the reason why they cannot be listed."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from omni_ascend.errors import OmniError
from omni_ascend.host.npu import driver, smi
from omni_ascend.host.npu.chips import SUPPORTED_FAMILIES, family_of, soc_type_of
from omni_ascend.host.npu.smi_tables import ChipRow, MappedIds, NpuProcess
from omni_ascend.reasons import Reason

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
# An idle die shows about 3 GB in use. The process list cannot tell: it hides other containers.
FREE_BELOW_MB = 6000


@dataclass(frozen=True)
class Device:
    """One die. Only `logical_id` may go into ASCEND_RT_VISIBLE_DEVICES."""

    logical_id: int
    card_id: int | None  # None for a die that npu-smi did not list
    chip_id: int
    physical_id: int | None
    name: str
    health: str
    bus_id: str | None
    memory_used_mb: int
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
        return soc_type_of(self.name)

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
            return f"{self.name} (logical {self.logical_id})"
        physical = "unknown" if self.physical_id is None else self.physical_id
        return (
            f"{self.name} (logical {self.logical_id}, card {self.card_id}, "
            f"chip {self.chip_id}, physical {physical})"
        )


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...] = ()  # those that may be used, by logical id
    problem: OmniError | None = None  # why there are no `devices`, although `present`
    present: bool = False
    family: str | None = None
    driver_version: str | None = None
    hidden: tuple[Device, ...] = ()  # left out by ASCEND_RT_VISIBLE_DEVICES
    visibility_problem: OmniError | None = None  # is `problem` too if it hides every device


def survey_npus() -> Survey:
    program, family = smi.find_npu_smi(), driver.pci_family()
    present = bool(program or family or driver.device_nodes())
    survey = Survey(present=present, family=family, driver_version=driver.driver_version())
    if not program:
        return replace(survey, problem=_missing_npu_smi() if present else None)
    try:
        chips = smi.read_chips(program)
    except OmniError as problem:
        return replace(survey, problem=problem)
    devices = _numbered(chips, smi.read_mapping(program))
    allowed, trouble = [device.logical_id for device in devices], None
    if VISIBLE_DEVICES in os.environ:
        allowed, trouble = read_visible(os.environ[VISIBLE_DEVICES], allowed)
    visible = tuple(device for device in devices if device.logical_id in allowed)
    named = (device.family for device in visible or devices if device.family != "unknown")
    return replace(
        survey,
        devices=visible,
        problem=None if visible else trouble,
        family=next(named, family or "unknown"),
        hidden=tuple(device for device in devices if device not in visible),
        visibility_problem=trouble,
    )


def _missing_npu_smi() -> OmniError:
    return OmniError(
        "This machine has Ascend hardware, but npu-smi was not found.",
        "Install the Ascend driver. In a container, mount the host's /usr/local/bin/npu-smi and "
        f"{driver.DRIVER_HOME}. To serve without it, name a logical id with --devices.",
        reason=Reason.NPU_SMI_MISSING,
    )


def _numbered(chips: list[ChipRow], mapping: dict[tuple[int, int], MappedIds]) -> list[Device]:
    """Number by the mapping if it gives each chip an id of its own, else by row order."""
    places = [(chip.card_id, chip.chip_id) for chip in chips]
    if len({mapping[place].logical_id for place in places if place in mapping}) < len(chips):
        mapping = {place: MappedIds(position, None) for position, place in enumerate(places)}
    one_chip_per_card = all(chip.chip_id == 0 for chip in chips)
    devices = []
    for chip, place in zip(chips, places, strict=True):
        known = [chip.physical_id, mapping[place].physical_id]
        if one_chip_per_card:
            known.append(chip.card_id)
        physical_id = next((number for number in known if number is not None), None)
        fields = vars(replace(chip, physical_id=physical_id))
        devices.append(Device(logical_id=mapping[place].logical_id, **fields))
    return sorted(devices, key=lambda device: device.logical_id)


def read_visible(value: str, logical_ids: Collection[int]) -> tuple[list[int], OmniError | None]:
    """The ids that `value` selects, and what is wrong with it.

    CANN takes logical ids in ascending order, and stops at the first space or invalid id.
    """
    readable, space, rest = value.partition(" ")
    visible: list[int] = []
    flaw = "reading stops at the space" if space and (rest.strip() or not readable) else ""
    for word in readable.removesuffix(",").split(",") if readable else ():
        if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) not in logical_ids:
            flaw = f"{word!r} is not a logical id here"
            break
        if visible and int(word) <= visible[-1]:
            flaw = "the ids are not in ascending order"
            break
        visible.append(int(word))
    if visible and not flaw:
        return visible, None
    return visible, OmniError(
        f"{VISIBLE_DEVICES}={value!r} selects "
        f"{'only ' + _listed(visible) if visible else 'no device'}: {flaw or 'it is empty'}.",
        f"Unset it, or choose from the logical ids {_listed(logical_ids)}, in ascending order and "
        "without spaces. They can differ from the NPU and Phy-ID numbers that npu-smi shows.",
        reason=Reason.VISIBLE_DEVICES_INVALID,
    )


def _listed(ids: Collection[int]) -> str:
    return ",".join(map(str, sorted(ids)))

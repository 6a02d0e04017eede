"""The machine's NPUs, or the reason why they cannot be listed."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from omni_ascend.errors import OmniError
from omni_ascend.host.npu import driver, smi
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.smi_tables import MappedIds, Place
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"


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
        phrase(
            "Install the Ascend driver. In a container, mount the host's /usr/local/bin/npu-smi "
            "and {driver_home}. To serve without it, name a logical id with --devices.",
            driver_home=driver.DRIVER_HOME,
        ),
        reason=Reason.NPU_SMI_MISSING,
    )


def _numbered(chips: list[Device], mapping: dict[Place, MappedIds]) -> list[Device]:
    """Number by the mapping if it gives each chip an id of its own, else by row order."""
    places = [(chip.card_id, chip.chip_id) for chip in chips]
    if len({mapping[place].logical_id for place in places if place in mapping}) < len(chips):
        mapping = {}
    one_chip_per_card = all(chip.chip_id == 0 for chip in chips)
    devices = []
    for chip, place in zip(chips, places, strict=True):
        ids = mapping.get(place, MappedIds(chip.logical_id, None))
        known = [chip.physical_id, ids.physical_id, chip.card_id if one_chip_per_card else None]
        physical_id = next((number for number in known if number is not None), None)
        devices.append(replace(chip, logical_id=ids.logical_id, physical_id=physical_id))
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
            flaw = phrase("{word!r} is not a logical id here", word=word)
            break
        if visible and int(word) <= visible[-1]:
            flaw = "the ids are not in ascending order"
            break
        visible.append(int(word))
    if visible and not flaw:
        return visible, None
    return visible, OmniError(
        phrase(
            "{visible_devices}={value!r} selects {detail}: {flaw}.",
            visible_devices=VISIBLE_DEVICES,
            value=value,
            detail="only " + _listed(visible) if visible else "no device",
            flaw=flaw or "it is empty",
        ),
        phrase(
            "Unset it, or choose from the logical ids {logical_ids}, in ascending order and "
            "without spaces. They can differ from the NPU and Phy-ID numbers that npu-smi "
            "shows.",
            logical_ids=_listed(logical_ids),
        ),
        reason=Reason.VISIBLE_DEVICES_INVALID,
    )


def _listed(ids: Collection[int]) -> str:
    return ",".join(map(str, sorted(ids)))

"""What the Ascend driver and the kernel show without any tool being run."""

import re
from pathlib import Path

from omni_ascend.host.npu.chips import FAMILY_BY_PCI_ID, PCI_VENDOR
from omni_ascend.host.paths import (
    host_path,
    is_folder,
    matching,
    read_number,
    read_setting,
    read_text,
)

DRIVER_HOME = "/usr/local/Ascend/driver"
PCI_DEVICES = "/sys/bus/pci/devices"


def driver_version() -> str | None:
    return read_setting(host_path(DRIVER_HOME) / "version.info", "version")


def driver_library_folders() -> list[Path]:
    libraries = host_path(DRIVER_HOME) / "lib64"
    return list(filter(is_folder, (libraries, libraries / "common", libraries / "driver")))


def device_nodes() -> list[Path]:
    return matching(host_path("/dev"), "davinci*")


def pci_family() -> str | None:
    """The family of the first Ascend chip on the bus. The vendor also makes network cards."""
    for device in matching(host_path(PCI_DEVICES), "*"):
        if read_text(device / "vendor").lower() == PCI_VENDOR and (
            family := FAMILY_BY_PCI_ID.get(read_text(device / "device").lower())
        ):
            return family
    return None


def cpus_near(bus_id: str | None, allowed: frozenset[int]) -> frozenset[int] | None:
    """The `allowed` CPUs on the die's NUMA node; None if there are none or the node is unknown."""
    if bus_id is None:
        return None
    # npu-smi prints bus ids in upper case, and sysfs names them in lower case.
    folders = (host_path(PCI_DEVICES) / name for name in (bus_id.lower(), bus_id))
    nodes = (read_number(folder / "numa_node") for folder in folders)
    node = next((node for node in nodes if node is not None), None)
    if node is None:
        return None
    listed = read_text(host_path(f"/sys/devices/system/node/node{node}/cpulist"))
    spans = [
        range(int(first), int(last or first) + 1)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", listed)
    ]
    return frozenset(cpu for cpu in allowed if any(cpu in span for span in spans)) or None

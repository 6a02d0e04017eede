"""What the Ascend driver and the kernel show without any tool being run."""

from pathlib import Path

from omni_ascend.host.npu.chips import FAMILY_BY_PCI_ID, PCI_VENDOR
from omni_ascend.host.paths import host_path, is_folder, matching, read_setting, read_text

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

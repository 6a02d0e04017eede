"""Which CPUs sit next to a die."""

import re

from omni_ascend.host.npu.driver import PCI_DEVICES
from omni_ascend.host.npu.survey import Device
from omni_ascend.host.paths import host_path, read_number, read_text


def cpus_near(device: Device, allowed: frozenset[int]) -> frozenset[int] | None:
    """The `allowed` CPUs on the die's NUMA node; None if there are none or the node is unknown."""
    if device.bus_id is None:
        return None
    # npu-smi prints bus ids in upper case, and sysfs names them in lower case.
    folders = (host_path(PCI_DEVICES) / name for name in (device.bus_id.lower(), device.bus_id))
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

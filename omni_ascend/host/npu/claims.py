"""A die looks free until the model has loaded, so servers also claim it by name.

The name is that of an abstract socket: it works across users and homes, and vanishes with its
owner. A datagram socket can be looked for without taking it.
"""

import errno
import hashlib
import os
import socket
from contextlib import ExitStack

from omni_ascend.host.npu.chips import Device
from omni_ascend.host.paths import host_path


def claim(device: Device, held: ExitStack) -> bool:
    """Take the die for as long as `held` is open. False if another server has it."""
    for name in (_name(device), _name(device, os.getpid())):
        try:
            held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
    return True


def is_claimed(device: Device, by_pid: int | None = None) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(_name(device, by_pid)) == 0


def _name(device: Device, pid: int | None = None) -> str:
    host = hashlib.sha256(bytes(host_path("/"))).hexdigest()[:8]
    # Containers that share a network number their dies differently, but see the same cards.
    place = f"card-{device.card_id}/chip-{device.chip_id}"
    if device.card_id is None:
        place = f"logical-{device.logical_id}"
    return f"\0omni-ascend/{host}/{place}" + (f"/pid-{pid}" if pid else "")

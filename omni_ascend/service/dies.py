"""Choose the dies to run on, and keep other servers off them."""

import errno
import hashlib
import re
import socket
from contextlib import ExitStack

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.host.npus import Device, Survey
from omni_ascend.host.paths import host_path


def named_ids(devices: str) -> list[int] | None:
    """The logical ids in `--devices`; None for all."""
    if devices.lower() == "all":
        return None
    words = re.split(r"[\s,，]+", devices.strip(", "))
    if not all(word.isdecimal() for word in words) or len(set(map(int, words))) < len(words):
        raise UsageError(
            f"--devices is {devices!r}.", "Give different logical ids, such as 0,1, or all."
        )
    return sorted(map(int, words))


def take_dies(
    survey: Survey, devices: str | None, wanted: int, claims: ExitStack
) -> tuple[list[Device], list[str]]:
    """The dies named in `devices`, else the first `wanted` that are free, and any warnings."""
    ids = named_ids(devices) if devices else None
    if survey.problem:
        raise survey.problem
    if not survey.devices:
        raise OmniError(
            "An NPU is needed, but this machine shows none.",
            "Run `omni-ascend doctor`. To use the CPU, leave out --devices and build with "
            "--preset cpu.",
        )
    if ids is not None:
        return _take_named(survey, ids, claims)
    taken: list[Device] = []
    passed_over = []
    for device in sorted(survey.devices, key=lambda device: device.health.upper() != "OK"):
        if devices or len(taken) < wanted:
            obstacle = _unfit(device) or _occupied(device) or _claim(device, claims)
            if obstacle:
                passed_over.append(f"{device.label} {obstacle}.")
            else:
                taken.append(device)
    if len(taken) < wanted:
        raise OmniError(
            "\n  ".join([f"{len(taken)} of the {wanted} dies needed are free:", *passed_over]),
            "Free one, or name a busy one with --devices to share it.",
        )
    return taken, [f"Not used: {reason}" for reason in passed_over if devices]


def _take_named(
    survey: Survey, ids: list[int], claims: ExitStack
) -> tuple[list[Device], list[str]]:
    visible = {device.logical_id: device for device in survey.devices}
    warnings = []
    for logical_id in ids:
        if not (device := visible.get(logical_id)):
            hidden = any(device.logical_id == logical_id for device in survey.hidden)
            problem = "is hidden by ASCEND_RT_VISIBLE_DEVICES" if hidden else "does not exist"
            raise UsageError(
                f"The device with logical id {logical_id} {problem}.",
                "--devices takes logical ids, not card or physical ones: "
                + "; ".join(device.label for device in survey.devices),
            )
        if obstacle := _unfit(device) or _claim(device, claims):
            raise OmniError(f"{device.label} {obstacle}.", "Choose another with --devices.")
        if obstacle := _occupied(device):
            warnings.append(f"{device.label} {obstacle}, so the model may not fit.")
    return [visible[logical_id] for logical_id in ids], warnings


def _unfit(device: Device) -> str | None:
    if not device.supported and device.family != "unknown":
        return "is a chip that the engine does not support"
    return None if device.healthy else f"reports the health {device.health}"


def _occupied(device: Device) -> str | None:
    if device.free or not device.memory_total_mb:
        return None
    return f"has {device.memory_used_mb} of {device.memory_total_mb} MB in use"


def _claim(device: Device, claims: ExitStack) -> str | None:
    """A die looks free until the model has loaded, so servers also claim it by name.

    An abstract socket works across users and homes, and vanishes with its owner.
    """
    host = hashlib.sha256(bytes(host_path("/"))).hexdigest()[:8]
    claim = claims.enter_context(socket.socket(socket.AF_UNIX))
    try:
        claim.bind(f"\0omni-ascend/{host}/card-{device.card_id}/chip-{device.chip_id}")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return "is taken by another omni-ascend serve"
    return None

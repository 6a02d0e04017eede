"""Choose the dies to run on. `serve` claims them on the way; `doctor` only looks."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.host.npu.chips import SUPPORTED_FAMILIES, Device
from omni_ascend.host.npu.claims import is_claimed
from omni_ascend.host.npu.survey import VISIBLE_DEVICES, Survey, read_visible
from omni_ascend.phrases import joined, phrase
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

# Takes a die that is otherwise fit, and tells whether it could be had.
Obtain = Callable[[Device], bool]

# These say nothing against the dies themselves.
_ONLY_UNLISTED = (Reason.NPU_SMI_UNKNOWN_LAYOUT, Reason.NPU_SMI_MISSING)
_MOST_DIES = 1024
# What the default weights need, for those who choose a die before they know the model.
USUAL_ENGINE_MB = 22500


def named_ids(devices: str) -> list[int] | None:
    """The logical ids in `--devices`; None for all."""
    if devices.lower() == "all":
        return None
    words = re.split(r"[\s,，]+", devices.strip(", "))
    numbers = {int(word) for word in words if word.isdecimal() and len(word) < 10}
    if len(numbers) < len(words):
        raise UsageError(
            phrase("--devices is {devices!r}.", devices=devices),
            "Give different logical ids, such as 0,1, or all.",
        )
    return sorted(numbers)


def check_device_flags(settings: Settings) -> None:
    if settings.devices:
        named_ids(settings.devices)
        if settings.replicas:
            raise UsageError("--replicas cannot go with --devices.", "Each die runs one engine.")
    elif settings.split_mode:
        raise UsageError("--split-mode needs --devices.", "Name the dies to split the model over.")


def choose_dies(
    survey: Survey,
    devices: str | None,
    wanted: int,
    obtain: Obtain,
    megabytes: int = USUAL_ENGINE_MB,
) -> tuple[list[Device], list[str]]:
    """The dies named in `devices`, else the first `wanted` that are free, and any warnings.

    Those with room for `megabytes` come first. It is an estimate, so the others are a last resort.
    """
    ids = named_ids(devices) if devices else None
    if survey.problem:
        unsupported = survey.family not in (None, *SUPPORTED_FAMILIES)
        if ids is None or unsupported or survey.problem.reason not in _ONLY_UNLISTED:
            raise survey.problem
        dies, _ = _named(_on_trust(survey, ids), ids, obtain)
        return dies, [
            "npu-smi gives no readable list, so --devices is taken on trust: health and free "
            "memory are unchecked, and the engine is not pinned to a NUMA node."
        ]
    if not survey.devices:
        raise OmniError(
            "An NPU is needed, but this machine shows none.",
            "In a container, pass in the devices and the driver. To use the CPU, leave out "
            "--devices and build with --preset cpu.",
        )
    if ids is not None:
        return _named(survey, ids, obtain)
    return _free(survey, wanted, obtain, megabytes, every=bool(devices))


def die_to_probe(survey: Survey, devices: str | None) -> Device | None:
    """The die that `serve` would take first. If it would get none, the emptiest that is fit."""
    rules: tuple[Obtain, ...] = (lambda die: not is_claimed(die), lambda _: True)
    for obtain in rules:
        with suppress(OmniError):
            return choose_dies(survey, devices, 1, obtain)[0][0]
    fit = [die for die in survey.devices if not why_unusable(die)]
    return min(fit, key=lambda die: die.memory_used_mb, default=None)


def why_unusable(device: Device) -> str | None:
    if not device.supported and device.family != "unknown":
        return "is a chip that the engine does not support"
    return None if device.healthy else phrase("reports the health {health}", health=device.health)


def _why_busy(device: Device) -> str | None:
    if device.free or not device.memory_total_mb:
        return None
    return phrase(
        "has {memory_used_mb} of {memory_total_mb} MB in use",
        memory_used_mb=device.memory_used_mb,
        memory_total_mb=device.memory_total_mb,
    )


def _why_taken(device: Device, obtain: Obtain) -> str | None:
    return None if obtain(device) else "is taken by another omni-ascend serve"


def _free(
    survey: Survey, wanted: int, obtain: Obtain, megabytes: int, *, every: bool
) -> tuple[list[Device], list[str]]:
    taken: list[Device] = []
    passed_over = []

    def lacking(device: Device) -> int:
        return max(0, megabytes - device.memory_free_mb) if device.memory_total_mb else 0

    for device in sorted(
        survey.devices, key=lambda die: (lacking(die), die.health.upper() != "OK")
    ):
        if not every and len(taken) == wanted:
            break
        if every and device.free and lacking(device) and not all(map(lacking, taken)):
            passed_over.append(phrase("{label} is too small for the model.", label=device.label))
        elif obstacle := why_unusable(device) or _why_busy(device) or _why_taken(device, obtain):
            passed_over.append(f"{device.label} {obstacle}.")
        else:
            taken.append(device)
    if len(taken) < wanted:
        headline = (
            phrase("Only {count} of {wanted} dies are free:", count=len(taken), wanted=wanted)
            if taken
            else "No die is free:"
        )
        fix = "Free one, or name a busy one with --devices to share it."
        if all(map(why_unusable, survey.devices)):
            headline = "No die can be used:"
            fix = "The engine needs a healthy 910C, 910B1 to 910B4 or 310P, or --preset cpu."
        raise OmniError(joined("\n  ", [headline, *passed_over]), fix)
    # CANN wants the ids of a split engine in ascending order.
    taken.sort(key=lambda device: device.logical_id)
    return taken, [phrase("Not used: {reason}", reason=reason) for reason in passed_over if every]


def _named(survey: Survey, ids: list[int], obtain: Obtain) -> tuple[list[Device], list[str]]:
    visible = {device.logical_id: device for device in survey.devices}
    warnings = []
    for logical_id in ids:
        if not (device := visible.get(logical_id)):
            hidden = any(device.logical_id == logical_id for device in survey.hidden)
            problem = (
                phrase("is hidden by {visible_devices}", visible_devices=VISIBLE_DEVICES)
                if hidden
                else "does not exist"
            )
            choices = "; ".join(device.label for device in survey.devices)
            raise UsageError(
                phrase(
                    "The device with logical id {logical_id} {problem}.",
                    logical_id=logical_id,
                    problem=problem,
                ),
                phrase(
                    "--devices takes logical ids, not card or physical ones: {choices}.",
                    choices=choices,
                )
                if choices
                else phrase(
                    "Name one that {visible_devices} lists, or unset it.",
                    visible_devices=VISIBLE_DEVICES,
                ),
            )
        if obstacle := why_unusable(device) or _why_taken(device, obtain):
            raise OmniError(
                phrase("{label} {obstacle}.", label=device.label, obstacle=obstacle),
                "Choose another with --devices.",
            )
        if obstacle := _why_busy(device):
            warnings.append(
                phrase(
                    "{label} {obstacle}, so the model may not fit.",
                    label=device.label,
                    obstacle=obstacle,
                )
            )
    return [visible[logical_id] for logical_id in ids], warnings


def _on_trust(survey: Survey, ids: list[int]) -> Survey:
    """The survey as it would be if the user is right about `ids`."""
    allowed = ids
    if VISIBLE_DEVICES in os.environ:
        allowed, _ = read_visible(os.environ[VISIBLE_DEVICES], range(_MOST_DIES))
    dies = [Device(number, None, 0, None, "NPU", "OK", None, 0, 0) for number in ids]
    return replace(
        survey,
        devices=tuple(die for die in dies if die.logical_id in allowed),
        hidden=tuple(die for die in dies if die.logical_id not in allowed),
    )

"""The driver, its device nodes, the dies, and which of them would serve."""

import os
from collections.abc import Iterator

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if, from_error
from omni_ascend.host.npu import driver
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.choice import why_unusable
from omni_ascend.host.npu.claims import is_claimed
from omni_ascend.host.npu.survey import VISIBLE_DEVICES
from omni_ascend.host.paths import host_path, is_file
from omni_ascend.phrases import phrase
from omni_ascend.service.assignment import SPLIT_RISK

_SHARED_NODES = ("davinci_manager", "devmm_svm", "hisi_hdc")
_DRIVER_LIBRARIES = ("libascend_hal.so", "libc_sec.so")
_MOUNT_DRIVER = phrase(
    "Install the driver, or mount {driver_home} into the container.", driver_home=driver.DRIVER_HOME
)


def check_driver(facts: Facts) -> Iterator[Finding]:
    survey = facts.survey
    if not survey.present:
        return
    folders = driver.driver_library_folders()
    missing = [name for name in _DRIVER_LIBRARIES if not any(is_file(f / name) for f in folders)]
    # A driver in another place can work; the engine's own check shows whether it does.
    if not survey.driver_version:
        message = phrase(
            "No driver version was found in {driver_home}.", driver_home=driver.DRIVER_HOME
        )
        yield Finding("driver", "warning", message, _MOUNT_DRIVER)
    elif missing:
        message = phrase(
            "Version {driver_version}, without {missing}.",
            driver_version=survey.driver_version,
            missing=", ".join(missing),
        )
        yield Finding("driver", "warning", message, _MOUNT_DRIVER)
    else:
        yield Finding(
            "driver",
            "ok",
            phrase("Version {driver_version}.", driver_version=survey.driver_version),
        )


def check_nodes(facts: Facts) -> Iterator[Finding]:
    if not facts.survey.present:
        return
    shared = [host_path("/dev") / name for name in _SHARED_NODES]
    dies = [node for node in driver.device_nodes() if node.name[len("davinci") :].isdecimal()]
    present = [node for node in (*shared, *dies) if node.exists()]
    missing = [node.name for node in shared if node not in present]
    if not dies:
        missing.append("davinci<N>")
    closed = [node for node in present if not os.access(node, os.R_OK | os.W_OK)]
    if missing:
        # npu-smi cannot list a die without nodes, so then they are somewhere that we do not know.
        elsewhere = facts.survey.devices and not present
        yield Finding(
            "nodes",
            error_if(facts.needs_npu and not elsewhere),
            phrase("Missing: {missing}.", missing=", ".join(f"/dev/{name}" for name in missing)),
            "Start the container with a --device for each. On a host, load the driver.",
        )
    if closed:
        shuts_out = set(closed) & set(shared) or set(dies) <= set(closed)
        yield Finding(
            "nodes",
            error_if(facts.needs_npu and shuts_out),
            phrase(
                "No permission to open {closed}.",
                closed=", ".join(f"/dev/{node.name}" for node in closed),
            ),
            "Have root run `usermod -aG HwHiAiUser $USER`, then log in again.",
        )
    if not missing and not closed:
        yield Finding(
            "nodes", "ok", phrase("All {count} device nodes can be opened.", count=len(present))
        )


def check_dies(facts: Facts) -> Iterator[Finding]:
    survey = facts.survey
    if not survey.present and not facts.wants_npu:
        yield Finding("npu", "ok", "No Ascend NPU was found; the engine runs without one.")
    for die in survey.devices:
        yield _describe(die, facts)
    if survey.hidden and survey.devices:
        hidden = ", ".join(str(die.logical_id) for die in survey.hidden)
        yield Finding(
            "npu",
            "ok",
            phrase(
                "{visible_devices} hides these dies: {hidden}.",
                visible_devices=VISIBLE_DEVICES,
                hidden=hidden,
            ),
        )
    if trouble := survey.problem or survey.visibility_problem:
        stops = facts.needs_npu and facts.assignment.problem is trouble
        yield from_error("npu", trouble, error_if(stops))
    if survey.family == "310P":
        message = "310P is experimental: no run of this engine on it is known."
        yield Finding("npu", "warning", message, "Use F16 and one die for each engine.")
    if survey.family == "unknown":
        message = "This chip is unknown to omni-ascend."
        yield Finding("npu", "warning", message, "Name the nearest chip with --preset.")


def _describe(die: Device, facts: Facts) -> Finding:
    check = f"die {die.logical_id}"
    physical = "unknown" if die.physical_id is None else die.physical_id
    memory = f"{die.memory_used_mb}/{die.memory_total_mb} MB"
    row = phrase(
        "{name}, card {card_id}, chip {chip_id}, physical {physical}",
        name=die.name,
        card_id=die.card_id,
        chip_id=die.chip_id,
        physical=physical,
    )
    row += f", {die.health}, {memory if die.memory_total_mb else 'memory unknown'}"
    if die.health.upper() != "OK" and (die.supported or die.family == "unknown"):
        command = phrase(
            "npu-smi info -t health -i {card_id} -c {chip_id}",
            card_id=die.card_id,
            chip_id=die.chip_id,
        )
        return Finding(
            check, "warning", row, phrase("`{command}` names the fault.", command=command)
        )
    if unfit := why_unusable(die):
        generation = " (a first-generation 910)" if die.family == "910A" else ""
        fix = "Use a 910C, a 910B1 to 910B4 or a 310P."
        return Finding(
            check,
            "warning",
            phrase("{row}. It {unfit}{generation}.", row=row, unfit=unfit, generation=generation),
            fix,
        )
    if facts.is_ours(die):
        row += ", used by your serve"
    elif is_claimed(die):
        row += ", taken by another serve"
    elif die.memory_total_mb and not die.free:
        row += ", busy"
    return Finding(check, "ok", row)


def check_placement(facts: Facts) -> Iterator[Finding]:
    settings, assignment = facts.settings, facts.assignment
    if assignment.problem and assignment.problem is not facts.survey.problem:
        yield from_error("placement", assignment.problem, error_if(facts.needs_npu))
    for warning in assignment.warnings:
        yield Finding("placement", "warning", warning, "Choose the dies with --devices.")
    if not assignment.dies:
        return
    ids = ", ".join(str(die.logical_id) for die in facts.omni_dies)
    if settings.split_mode:
        message = phrase(
            "One engine would be split over the dies {ids}. {split_risk}",
            ids=ids,
            split_risk=SPLIT_RISK,
        )
        yield Finding("placement", "warning", message, "Leave out --split-mode if the model fits.")
    elif len(facts.omni_dies) == 1:
        yield Finding("placement", "ok", phrase("One engine, on die {ids}.", ids=ids))
    else:
        yield Finding("placement", "ok", phrase("One engine on each of the dies {ids}.", ids=ids))

"""Ask npu-smi, and turn each way in which it fails into a cause and a fix."""

import os
import re
import shutil
from contextlib import suppress

from omni_ascend.errors import OmniError
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.driver import DRIVER_HOME, driver_library_folders
from omni_ascend.host.npu.smi_tables import LayoutError, MappedIds, Place, parse_info, parse_mapping
from omni_ascend.host.paths import host_path
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.support.processes import CannotRunError, Outcome, run

INFO_SECONDS = 10.0
MAPPING_SECONDS = 5.0
_USUAL_FOLDERS = ("/usr/local/bin", "/usr/local/sbin", f"{DRIVER_HOME}/tools")


def find_npu_smi() -> str | None:
    usual = os.pathsep.join(str(host_path(folder)) for folder in _USUAL_FOLDERS)
    return shutil.which("npu-smi") or shutil.which("npu-smi", path=usual)


def read_chips(program: str) -> list[Device]:
    """At least one chip, or an OmniError that says why there is none."""
    outcome = _run([program, "info"], INFO_SECONDS)
    try:
        chips = parse_info(outcome.text)
    except LayoutError as error:
        raise _failure(outcome) or OmniError(
            phrase(
                "The output of `npu-smi info` has an unknown layout: {error}. It begins: {excerpt}",
                error=error,
                excerpt=outcome.excerpt,
            ),
            "Name the chip with --preset to build, and a logical id with --devices to serve. "
            "Please report the layout: `omni-ascend doctor --report FILE` records it.",
            reason=Reason.NPU_SMI_UNKNOWN_LAYOUT,
        ) from error
    if not chips:
        raise _failure(outcome) or OmniError(
            "`npu-smi info` lists no device.",
            "In a container, pass in /dev/davinci<N>, /dev/davinci_manager, /dev/devmm_svm and "
            "/dev/hisi_hdc.",
            reason=Reason.NPU_NONE_LISTED,
        )
    return chips


def read_mapping(program: str) -> dict[Place, MappedIds]:
    """Empty where `npu-smi info -m` does not work."""
    try:
        return parse_mapping(_run([program, "info", "-m"], MAPPING_SECONDS).text)
    except OmniError:
        return {}


def read_verbatim() -> dict[str, str]:
    """What npu-smi prints, for a bug report."""
    printed = {}
    if program := find_npu_smi():
        with suppress(OmniError):
            printed["info"] = _run([program, "info"], INFO_SECONDS).text
            printed["info -m"] = _run([program, "info", "-m"], MAPPING_SECONDS).text
    return printed


def _run(command: list[str], seconds: float) -> Outcome:
    # npu-smi needs the driver's libraries, which a bare shell may not have on its path.
    folders = [os.environ.get("LD_LIBRARY_PATH"), *map(str, driver_library_folders())]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    try:
        outcome = run(command, environment, seconds)
    except CannotRunError as error:
        raise OmniError(
            error.cause,
            "Reinstall the driver, or mount the host's npu-smi into the container.",
            reason=Reason.NPU_SMI_FAILED,
        ) from error
    if outcome.status is None:
        raise OmniError(
            phrase(
                "`npu-smi info` hangs: it did not finish within {seconds:g} s.", seconds=seconds
            ),
            "The driver or a device is stuck. Look at `dmesg` on the host, and have the device "
            "reset or the host restarted.",
            reason=Reason.NPU_SMI_TIMEOUT,
        )
    return outcome


def _failure(outcome: Outcome) -> OmniError | None:
    if held := re.search(r"(?<!\w)-80(20|05)\b", outcome.text):
        return OmniError(
            phrase(
                "npu-smi cannot open the NPU (error {held}), which usually means that another "
                "container holds the device.",
                held=held[0],
            ),
            "Stop that container, or start this one with a device that is not in use. If there "
            "is none, check this container's privileges.",
            reason=Reason.NPU_HELD,
        )
    # The driver also logs harmless failures above a table.
    reports_error = "|" not in outcome.text and re.search(r"(?i)failed|error|denied", outcome.text)
    if outcome.status or reports_error or not outcome.excerpt:
        return OmniError(
            phrase(
                "`npu-smi info` failed (exit status {status}): {excerpt}",
                status=outcome.status,
                excerpt=outcome.excerpt or "it printed nothing.",
            ),
            "Check the driver, and that you may open /dev/davinci* (users other than root need "
            "the group HwHiAiUser).",
            reason=Reason.NPU_SMI_FAILED,
        )
    return None

"""What an engine's program needs from the host, and what it says about itself."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.cann.toolkits import Toolkit, toolkit_environment
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.survey import VISIBLE_DEVICES
from omni_ascend.phrases import phrase
from omni_ascend.support.processes import CannotRunError, Outcome, run

_SECONDS = 10
_SECRETS = ("OMNI_ASCEND_API_KEY", "HF_TOKEN", "MODELSCOPE_API_TOKEN", "NOTIFY_SOCKET")


def check_executable(binary: Path, flag: str = "--engine", name: str = "llama-omni-server") -> None:
    if not binary.is_file() or not os.access(binary, os.X_OK):
        raise OmniError(
            phrase("The engine {binary} is not an executable file.", binary=binary),
            phrase("Give {flag} the path of build/bin/{program}.", flag=flag, program=name),
        )


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _SECRETS}


def engine_environment(binary: Path, toolkit: Toolkit | None) -> dict[str, str]:
    environment = without_secrets(toolkit_environment(toolkit) if toolkit else os.environ)
    libraries = [str(binary.resolve().parent), environment.get("LD_LIBRARY_PATH")]
    return environment | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}


def on_die(environment: Mapping[str, str], die: Device | None) -> dict[str, str]:
    """Even `--version` opens every die that the engine sees, and aborts on a bad one."""
    return {**environment, VISIBLE_DEVICES: str(die.logical_id)} if die else dict(environment)


def ask_version(binary: Path, environment: Mapping[str, str], flags: Sequence[str] = ()) -> Outcome:
    """This loads every library, probes the devices and parses `flags`."""
    # A last flag that lacks its value must not swallow --version, or a server would start.
    checked = [*flags, "--host", "127.0.0.1"] if flags else []
    return _ask(binary, [*checked, "--version"], environment)


def finds_no_device(binary: Path, environment: Mapping[str, str]) -> bool:
    """Whether the engine says that it has only the CPU. One that does not say is trusted."""
    listing = _ask(binary, ["--list-devices"], environment).text
    _, heading, devices = listing.partition("Available devices:")
    return bool(heading) and not re.search(r"^  \w+: .* MiB free\)", devices, re.MULTILINE)


def _ask(binary: Path, words: Sequence[str], environment: Mapping[str, str]) -> Outcome:
    try:
        return run([str(binary), *words], environment, _SECONDS)
    except CannotRunError as error:
        return Outcome(126, os.fsencode(error.cause))


def version_line(outcome: Outcome) -> str:
    lines = outcome.text.splitlines()
    return next((line.strip() for line in lines if line.startswith("version")), "")


def linked_libraries(binary: Path, environment: Mapping[str, str]) -> dict[str, bool]:
    """Each shared library, and whether it is found. Empty for a script, or without ldd."""
    if not (ldd := shutil.which("ldd")):
        return {}
    listing = run([ldd, str(binary)], {**environment, "LC_ALL": "C"}, _SECONDS).text
    found = re.findall(r"^\s*(\S+) => (.*)$", listing, re.MULTILINE)
    return {name: place.strip() != "not found" for name, place in found}

"""Capture what a toolkit's set_env.sh does, so that nobody needs to source it."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.npu.driver import driver_library_folders
from omni_ascend.host.paths import is_folder
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.support.processes import CannotRunError, run

SOURCE_SECONDS = 20.0
HOME_VARIABLES = ("ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH")
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD", "BASH_ENV", "SHELLOPTS")
_TOOLKIT_PATH = re.compile(r"/(ascend-toolkit|Ascend/cann|cann-\d+\.\d[^/]*)(/|$)")
_MARK = b"\0environment\0"
# The script must not see our arguments, and may leave PATH in any state.
_SOURCE_AND_PRINT = r"""
_omni_script=$1 _omni_env=$2
set --
source "$_omni_script"
_omni_status=$?
set +xv
printf '\0environment\0%s\0' "$_omni_status"
exec "$_omni_env" -0 2>/dev/null
"""


def capture_environment(home: Path, script: Path | None, all_homes: list[Path]) -> dict[str, str]:
    environment = _without_other_toolkits(dict(os.environ), home, all_homes)
    homes = dict.fromkeys(HOME_VARIABLES, str(home))
    if script:
        sourced = _moved_to(home, _source(script, environment | homes))
        environment = _without_other_toolkits(sourced, home, all_homes)
    environment |= homes
    if is_folder(home / "opp"):
        environment.setdefault("ASCEND_OPP_PATH", str(home / "opp"))
    needed = [*filter(is_folder, [home / "lib64"]), *driver_library_folders()]
    folders = [*environment.pop("LD_LIBRARY_PATH", "").split(os.pathsep), *map(str, needed)]
    # devlib holds stubs for linking without a driver. An empty entry means the working folder.
    usable = [name for name in dict.fromkeys(folders) if name and "devlib" not in Path(name).parts]
    return environment | ({"LD_LIBRARY_PATH": os.pathsep.join(usable)} if usable else {})


def _source(script: Path, environment: dict[str, str]) -> dict[str, str]:
    def failure(why: str) -> OmniError:
        return OmniError(
            phrase("Cannot load the CANN environment from {script}: {why}", script=script, why=why),
            "Source it in bash to see what is wrong, or name another toolkit in "
            "ASCEND_TOOLKIT_HOME.",
            reason=Reason.SET_ENV_FAILED,
        )

    def without_shell_variables(variables: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in variables.items() if name not in _SHELL_VARIABLES}

    bash, env = (
        shutil.which(name) or shutil.which(name, path=os.defpath) or name
        for name in ("bash", "env")
    )
    command = [bash, "--norc", "-c", _SOURCE_AND_PRINT, "bash", str(script), env]
    before = without_shell_variables(environment)
    try:
        outcome = run(command, before, SOURCE_SECONDS)
    except CannotRunError as error:
        raise failure(error.cause) from error
    if outcome.status is None:
        raise failure(
            phrase("it did not finish within {source_seconds:g} s.", source_seconds=SOURCE_SECONDS)
        )
    printed, _, report = outcome.output.partition(_MARK)
    status, *entries = os.fsdecode(report).split("\0")
    after = without_shell_variables(dict(entry.split("=", 1) for entry in entries if "=" in entry))
    # A status alone proves nothing: it is that of the script's last test.
    if not after or (status != "0" and after == before):
        # Only what the script printed is quoted, for the environment may hold tokens.
        said = replace(outcome, output=printed).excerpt
        raise failure(
            phrase(
                "it stopped with status {status}. {said}",
                status=status or outcome.status,
                said=said,
            ).strip()
        )
    return after | {name: environment[name] for name in _SHELL_VARIABLES if name in environment}


def _moved_to(home: Path, environment: dict[str, str]) -> dict[str, str]:
    """8.x versions share one script, which names `latest`; a copied one names its old place."""
    named = environment.get("ASCEND_TOOLKIT_HOME", "").rstrip("/")
    if not named or os.path.realpath(named) == os.path.realpath(home):
        return environment
    old = re.compile(rf"(?<![^:]){re.escape(named)}(?![^:/])")
    return {
        name: old.sub(lambda _: str(home), value) if _holds_search_paths(name) else value
        for name, value in environment.items()
    }


def _holds_search_paths(name: str) -> bool:
    ours = name.startswith("OMNI_ASCEND_")
    return not ours and (name.endswith("PATH") or name in ("TOOLCHAIN_HOME", *HOME_VARIABLES))


def _without_other_toolkits(
    environment: dict[str, str], home: Path, all_homes: list[Path]
) -> dict[str, str]:
    def inside(entry: str, folder: Path) -> bool:
        real = Path(os.path.realpath(entry))
        return Path(entry).is_relative_to(folder) or real.is_relative_to(os.path.realpath(folder))

    def foreign(entry: str) -> bool:
        if not entry.startswith("/") or inside(entry, home):
            return False
        return bool(_TOOLKIT_PATH.search(entry)) or any(inside(entry, other) for other in all_homes)

    cleaned = {}
    for name, value in environment.items():
        if not _holds_search_paths(name):
            cleaned[name] = value
        elif kept := [entry for entry in value.split(os.pathsep) if not foreign(entry)]:
            cleaned[name] = os.pathsep.join(kept)
    return cleaned

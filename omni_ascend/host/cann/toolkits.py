"""Find the CANN toolkits, 8.x and 9.x, installed by root or by the user."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.cann.environment import HOME_VARIABLES, capture_environment
from omni_ascend.host.paths import host_path, is_file, is_folder, matching, read_setting
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

_DEFAULT_LINKS = ("cann", "ascend-toolkit/latest")
_INSTALL_INFO = ("*-linux/ascend_toolkit_install.info", "ascend_toolkit_install.info")
_SIGNS = (*_INSTALL_INFO, "set_env.sh", "version.cfg", "lib64/libascendcl.so", "include/acl")
_OPERATORS = (
    "lib64/libopapi.so",
    "*-linux/lib64/libopapi.so",
    "opp/built-in/op_impl/ai_core/tbe/kernel/*",
)


@dataclass(frozen=True)
class Toolkit:
    home: Path
    version: str | None
    set_env: Path | None
    has_operators: bool


def find_toolkits() -> list[Toolkit]:
    """Every toolkit once, newest first."""
    installed = [
        home.resolve()
        for prefix in _prefixes()
        for pattern in (*_DEFAULT_LINKS, "cann-*", "ascend-toolkit/*")
        for home in matching(prefix, pattern)
        if _is_toolkit(home)
    ]
    toolkits: dict[object, Toolkit] = {}
    for toolkit in map(_describe, [*installed, *filter(_is_toolkit, _inherited_homes())]):
        real = toolkit.home.resolve()
        # Under 8.x, `latest` can be a folder of links into the version beside it.
        toolkits.setdefault((real.parent, toolkit.version) if toolkit.version else real, toolkit)
    return sorted(toolkits.values(), key=lambda found: _release_order(found.version), reverse=True)


def find_toolkit(chosen: Path | None = None, built_with: Path | None = None) -> Toolkit | None:
    """The chosen toolkit, else the build's, the environment's, the linked default or the newest."""
    if chosen is None and built_with and is_folder(built_with):
        chosen = built_with
    if chosen is not None:
        if not is_folder(home := _home_in(chosen)):
            raise OmniError(
                phrase(
                    "The CANN toolkit folder {chosen} does not exist or cannot be opened.",
                    chosen=chosen,
                ),
                "Name a folder such as /usr/local/Ascend/cann.",
                reason=Reason.TOOLKIT_NOT_FOUND,
            )
        return _describe(home)
    if inherited := _inherited_homes():
        return _describe(inherited[0])
    for link in (prefix / name for prefix in _prefixes() for name in _DEFAULT_LINKS):
        if _is_toolkit(link):
            return _describe(link.resolve())
    return next(iter(find_toolkits()), None)


def toolkit_environment(toolkit: Toolkit) -> dict[str, str]:
    """The whole environment for building or running with `toolkit`, and with no other."""
    homes = [*(found.home for found in find_toolkits()), *filter(_is_toolkit, _inherited_homes())]
    return capture_environment(toolkit.home, toolkit.set_env, homes)


def _expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  (Path's raises without a home)


def _prefixes() -> list[Path]:
    return [host_path("/usr/local/Ascend"), _expanded(Path("~/Ascend"))]


def _inherited_homes() -> list[Path]:
    named = filter(None, map(os.environ.get, HOME_VARIABLES))
    return list(filter(is_folder, (_home_in(Path(name)) for name in named)))


def _home_in(folder: Path) -> Path:
    """People also name the folder above the toolkit, where 8.x keeps its set_env.sh."""
    folder = _expanded(folder)
    inner = (folder / name for name in ("latest", *_DEFAULT_LINKS))
    return next(filter(_is_toolkit, inner), folder)


def _holds(home: Path, patterns: tuple[str, ...]) -> bool:
    return any(matching(home, pattern) for pattern in patterns)


def _is_toolkit(home: Path) -> bool:
    return is_folder(home) and _holds(home, _SIGNS)


def _describe(home: Path) -> Toolkit:
    scripts = [home / "set_env.sh"] + [
        folder.parent / "set_env.sh"
        for folder in (home, home.resolve())
        if folder.name == "latest" or folder.parent.name == "ascend-toolkit"
    ]
    set_env = next(filter(is_file, scripts), None)
    return Toolkit(home, _version(home), set_env, _holds(home, _OPERATORS))


def _version(home: Path) -> str | None:
    for info in (path for pattern in _INSTALL_INFO for path in matching(home, pattern)):
        if version := read_setting(info, "version"):
            return version
    running = read_setting(home / "version.cfg", "toolkit_running_version") or ""
    found = re.search(r":([^:\]]+)\]", running) or re.search(r"(\d+\.\d.*)", home.resolve().name)
    return found[1] if found else None


def _release_order(version: str | None) -> list[tuple[int, int, str]]:
    """Sorts 8.0.RC3.alpha1 < 8.0.RC3 < 8.0.0 < 9.1.0-beta.3 < 9.1.0."""
    words = re.findall(r"[0-9]+|[a-z]+", (version or "").lower())
    ranks = [(2, int(word), "") if word.isdecimal() else (0, 0, word) for word in words]
    return [*ranks, (1, 0, "")]

"""What the last good build made, and from what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.support import files
from omni_ascend.toolchain.projects import OMNI_ENGINE, Project

_FORMAT = 1
_CURRENT, _PREVIOUS = "record.json", "previous.json"


@dataclass(frozen=True)
class BuildRecord:
    binary: Path
    preset: str
    soc_type: str | None = None
    commit: str | None = None
    toolkit_home: Path | None = None
    toolkit_version: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    version_line: str = ""
    source: str = ""
    modified: bool = False  # the source had edits on top of `commit`
    fingerprint: str = ""  # of the files that were installed


def build_folder(home: Path) -> Path:
    return home / "build"


def engines_folder(home: Path, project: Project) -> Path:
    return build_folder(home) / project.folder / "engines"


def current_build(home: Path, project: Project = OMNI_ENGINE) -> BuildRecord | None:
    """The last good build; None if there is none, or its record or its binary is lost."""
    return _read(home, project, _CURRENT)


def previous_build(home: Path, project: Project = OMNI_ENGINE) -> BuildRecord | None:
    """The build that the current one replaced."""
    return _read(home, project, _PREVIOUS)


def _read(home: Path, project: Project, name: str) -> BuildRecord | None:
    path = build_folder(home) / project.folder / name
    if not path.is_file():
        return None
    try:
        stored = files.read_record(path, _FORMAT, "build record")
        stored["binary"] = home / stored["binary"]
        stored["toolkit_home"] = stored["toolkit_home"] and Path(stored["toolkit_home"])
        record = BuildRecord(**files.known_fields(BuildRecord, stored))
    except (OmniError, KeyError, TypeError):
        return None
    return record if record.binary.is_file() else None


def protect_newer_build(home: Path, project: Project = OMNI_ENGINE) -> None:
    for name in (_CURRENT, _PREVIOUS):
        files.protect_newer(build_folder(home) / project.folder / name, _FORMAT, "build record")


def save_build(home: Path, record: BuildRecord, project: Project = OMNI_ENGINE) -> None:
    """Make it the current build, and the one that was current the previous."""
    replaced = current_build(home, project)
    _write(home, project, _CURRENT, record)
    if replaced and replaced.binary != record.binary:
        _write(home, project, _PREVIOUS, replaced)


def _write(home: Path, project: Project, name: str, record: BuildRecord) -> None:
    paths = {
        "binary": str(record.binary.relative_to(home)),  # so that a home can be moved
        "toolkit_home": record.toolkit_home and str(record.toolkit_home),
    }
    folder = build_folder(home) / project.folder
    folder.mkdir(parents=True, exist_ok=True)
    files.write_record(folder / name, _FORMAT, vars(record) | paths)


def read_stamp(path: Path) -> dict[str, Any]:
    """A note of finished work. Without a readable one, the work is simply done again."""
    return files.read_record_if_any(path, _FORMAT, "build stamp")


def write_stamp(path: Path, fields: Mapping[str, Any]) -> None:
    files.write_record(path, _FORMAT, fields)

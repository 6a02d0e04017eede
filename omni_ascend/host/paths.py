"""The one way to the machine's own files, so that another tree can stand in for them."""

import os
from pathlib import Path

ROOT_VARIABLE = "OMNI_ASCEND_HOST_ROOT"


def host_path(path: str) -> Path:
    return Path(os.environ.get(ROOT_VARIABLE) or "/").absolute() / path.lstrip("/")


def read_text(path: Path) -> str:
    """The stripped text of a file; empty if it is missing or unreadable."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    """The number in a kernel file; None for "max", -1 and whatever else means "none"."""
    text = read_text(path)
    return int(text) if text.isdecimal() else None


def read_setting(path: Path, key: str) -> str | None:
    """The value of a `key=value` line, whatever the key's case."""
    for line in read_text(path).splitlines():
        name, _, value = line.partition("=")
        if name.strip().lower() == key:
            return value.strip().strip('"') or None
    return None


def matching(folder: Path, pattern: str) -> list[Path]:
    """What a glob finds, sorted; nothing in a folder that cannot be read."""
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (Path.is_dir raises when access is denied)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (as above)

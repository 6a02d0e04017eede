"""The lock: which files make up the model, what each is for, and the bytes it must hold."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from omni_ascend.errors import MediaError, OmniError, UsageError
from omni_ascend.support.files import bundled, check_version, write_record
from omni_ascend.support.text_files import read_text

LOCK_VERSION = 1
ROLES = ("llm", "audio", "vision", "speech")
# The download's own records live here, inside the model folder.
STATE_FOLDER = ".omni-ascend"
_FIX = "Correct it, or write a new lock with `omni-ascend lock`."


@dataclass(frozen=True)
class LockedFile:
    path: str
    size: int
    sha256: str
    role: str
    variant: str | None = None
    commit: str | None = None  # the hub's commit that last changed the file, where it names one


@dataclass(frozen=True)
class Repository:
    repo: str
    revision: str


@dataclass(frozen=True)
class Lock:
    hubs: Mapping[str, Repository]
    files: tuple[LockedFile, ...]

    @property
    def variants(self) -> list[str]:
        return [file.variant for file in self.files if file.variant]

    @property
    def companions(self) -> list[LockedFile]:
        """The files that every variant shares."""
        return [file for file in self.files if file.role != "llm"]

    def llm(self, variant: str) -> LockedFile:
        for file in self.files:
            if file.variant and file.variant.upper() == variant.strip().upper():
                return file
        raise UsageError(
            f"The lock has no variant {variant}.",
            f"Choose one of {', '.join(self.variants)} with --variant, "
            "or pin what the hub has today with `omni-ascend lock`.",
        )

    def select(self, variant: str, *, speech: bool = True) -> list[LockedFile]:
        shared = [file for file in self.companions if speech or file.role != "speech"]
        return [self.llm(variant), *shared]

    def variant_at(self, path: str) -> str | None:
        """The variant that a path names, pinned or not: variants share one naming pattern."""
        known = self.llm(self.variants[0])
        before, _, after = known.path.rpartition(self.variants[0])
        match = re.fullmatch(rf"{re.escape(before)}(\w+){re.escape(after)}", path)
        return match[1] if match else None


def load_lock(path: Path | None) -> Lock:
    """Read a lock that a person may have edited. None is the one shipped with the package."""
    path = path or bundled("models.lock")
    try:
        return _parse(_read(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise OmniError(f"The lock {path} is not valid JSON: {error}.", _FIX) from error
    except ValueError as error:
        raise OmniError(f"The lock {path} cannot be used: {error}.", _FIX) from error


def write_lock(lock: Lock, path: Path) -> None:
    # An edited lock may spell its version in ways that only `_read` understands.
    with suppress(MediaError, OSError, LookupError, TypeError, ValueError, RecursionError):
        if path.is_file():
            check_version(path, int(_read(path)["version"]), LOCK_VERSION, "lock")
    hubs = {name: asdict(repository) for name, repository in lock.hubs.items()}
    files = [{k: v for k, v in asdict(file).items() if v is not None} for file in lock.files]
    write_record(path, LOCK_VERSION, {"hubs": hubs, "files": files})


def parse_file(entry: Any) -> LockedFile:
    """Check one entry of a lock. ValueError says what is wrong with it."""
    path = _inside_path(_text(entry, "path", "a file"))
    size = entry.get("size")
    if isinstance(size, str) and size.strip().isdecimal():
        size = int(size)
    if type(size) not in (int, float) or not 0 < size < 2**53 or size % 1:
        raise ValueError(f"the size of {path} is {size!r}, not a positive number of bytes")
    sha256 = _text(entry, "sha256", path).lower()
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise ValueError(f"the sha256 of {path} is not 64 hexadecimal digits")
    role = _text(entry, "role", path).lower()
    if role not in ROLES:
        raise ValueError(f"the role of {path} is {role!r}, not one of {', '.join(ROLES)}")
    variant = _text(entry, "variant", path) if role == "llm" else None
    commit = _text(entry, "commit", path) if entry.get("commit") else None
    return LockedFile(path, int(size), sha256, role, variant, commit)


def _read(path: Path) -> Any:
    return json.loads(read_text(path), object_pairs_hook=_fields)


def _parse(record: Any) -> Lock:
    if not isinstance(record, dict) or "version" not in record:
        raise ValueError("it has no version field")
    if record["version"] not in (LOCK_VERSION, str(LOCK_VERSION)):
        raise ValueError(
            f"it has format {record['version']!r} and this release reads {LOCK_VERSION} "
            "(a newer format needs a newer omni-ascend)"
        )
    if not isinstance(record.get("files"), list) or not isinstance(record.get("hubs"), dict):
        raise ValueError('it needs a list "files" and an object "hubs"')
    files = tuple(dict.fromkeys(parse_file(entry) for entry in record["files"]))
    hubs = {
        name: Repository(_text(entry, "repo", name), _text(entry, "revision", name))
        for name, entry in record["hubs"].items()
    }
    lock = Lock(hubs, files)
    if not lock.variants:
        raise ValueError("no file has the role llm")
    for names in ([file.path for file in files], [name.upper() for name in lock.variants]):
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name} has two entries that differ")
    return lock


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if repr(fields.setdefault(key.strip().lower(), value)) != repr(value):  # NaN != NaN
            raise ValueError(f"one object has two values for {key}")
    return fields


def _text(entry: Any, key: str, owner: str) -> str:
    value = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{owner} has no {key}")
    return value.strip()


def _inside_path(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match("[A-Za-z]:|~", text):
        raise ValueError(f"the path {text} leaves the model folder")
    if not path.parts or path.parts[0] == STATE_FOLDER or not text.isprintable():
        raise ValueError(f"the path {text!r} cannot name a model file")
    return str(path)

"""Files that are never seen half-written, and records that carry their format's version.

A version rises only when older releases would misread the record. So a record of a newer version
is neither read nor replaced, while a field that this release does not know is passed over.
"""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.support.disk import is_full


class NewerFormatError(OmniError):
    """Callers that start afresh on a damaged record must not do so on this one."""


def bundled(name: str) -> Path:
    """A file or folder that lies at the top of a checkout and inside the installed package."""
    package = Path(__file__).parents[1]
    installed = package / "bundled" / name
    return installed if installed.exists() else package.parent / name


def lock_or_refuse(path: Path, cause: str, fix: str) -> AbstractContextManager[object]:
    """Take the lock at once, for a `with` block. `cause` says who else must be holding it."""
    import filelock

    try:
        return filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise OmniError(cause, fix) from None


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty file beside `path` that takes its place if the block succeeds."""
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
    except OSError as error:
        fix = "Free some space." if is_full(error) else "Choose a folder that you can write to."
        raise OmniError(
            phrase("Cannot write {path}: {strerror}.", path=path, strerror=error.strerror), fix
        ) from error
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if not is_full(error):
            raise
        raise OmniError(
            phrase("Cannot write {path}: {strerror}.", path=path, strerror=error.strerror),
            "Free some space.",
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(text, encoding="utf-8")


def write_record(
    path: Path, version: int, fields: Mapping[str, Any], *, private: bool = False
) -> None:
    protect_newer(path, version)
    text = json.dumps({"version": version, **fields}, indent=2, ensure_ascii=False)
    write_text(path, text + "\n", private=private)


def read_record(path: Path, version: int, kind: str) -> dict[str, Any]:
    """Read a JSON record of format `version` or older. `kind` names it in errors."""
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise OmniError(
            phrase(
                "Cannot read the {kind} {path}: {strerror}.",
                kind=kind,
                path=path,
                strerror=error.strerror,
            )
        ) from error
    except (ValueError, RecursionError) as error:
        raise OmniError(
            phrase(
                "The {kind} {path} is not valid JSON: {error}.", kind=kind, path=path, error=error
            )
        ) from error
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        raise OmniError(
            phrase("{path} is not a {kind}: it has no version field.", path=path, kind=kind)
        )
    check_version(path, record["version"], version, kind)
    return record


def check_version(path: Path, found: int, version: int, kind: str) -> None:
    if found > version:
        raise NewerFormatError(
            phrase(
                "The {kind} {path} has format {found}; this release reads {version}.",
                kind=kind,
                path=path,
                found=found,
                version=version,
            ),
            "Upgrade omni-ascend, or move the file away.",
        )


def read_record_if_any(path: Path, version: int, kind: str) -> dict[str, Any]:
    """Empty if there is none or it is damaged. One of a newer release is still refused."""
    try:
        return read_record(path, version, kind) if path.is_file() else {}
    except NewerFormatError:
        raise
    except (OmniError, OSError):
        return {}


def protect_newer(path: Path, version: int, kind: str = "file") -> None:
    """Refuse to replace a newer release's record. Also call it before long work that ends so."""
    read_record_if_any(path, version, kind)


def known_fields(shape: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the stored fields that the dataclass `shape` has."""
    return {
        each.name: stored[each.name] for each in dataclasses.fields(shape) if each.name in stored
    }

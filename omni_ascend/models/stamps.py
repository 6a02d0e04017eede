"""Remember each file's digest, so that a file that has not changed is not read again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.paths import read_text
from omni_ascend.models.download.progress import Progress
from omni_ascend.models.lockfile import STATE_FOLDER
from omni_ascend.support.files import read_record, write_record

STAMP_VERSION = 1
HASH_BLOCK = 1 << 18  # stays in the CPU's cache between the read and the hash


def record_path(folder: Path, path: str, kind: str) -> Path:
    return folder / STATE_FOLDER / f"{hashlib.sha256(path.encode()).hexdigest()[:16]}.{kind}.json"


def known_digest(folder: Path, path: str) -> str | None:
    try:
        stamp = read_record(record_path(folder, path, "digest"), STAMP_VERSION, "digest record")
        unchanged = stamp.get("identity") == _identity((folder / path).stat())
    except (OmniError, OSError):
        return None
    # A power cut can lose bytes that were still in the page cache and yet keep their stamp.
    durable = stamp.get("written_in_boot") in (None, _boot())
    return stamp.get("sha256") if unchanged and durable else None


def measure_digest(folder: Path, path: str, progress: Progress) -> str:
    digest, buffer, done = hashlib.sha256(), memoryview(bytearray(HASH_BLOCK)), 0
    with (folder / path).open("rb", buffering=0) as file:
        before = os.fstat(file.fileno())
        while count := file.readinto(buffer):
            digest.update(buffer[:count])
            done += count
            progress.update(path, done)
    _stamp(folder, path, digest.hexdigest(), before, None)
    return digest.hexdigest()


def stamp_written(folder: Path, path: str, sha256: str) -> None:
    _stamp(folder, path, sha256, (folder / path).stat(), _boot())


def _stamp(folder: Path, path: str, sha256: str, status: os.stat_result, boot: str | None) -> None:
    fields = {
        "path": path,
        "sha256": sha256,
        "identity": _identity(status),
        "written_in_boot": boot,
    }
    # A read-only or full folder only costs another read next time.
    with suppress(OmniError, OSError):
        (folder / STATE_FOLDER).mkdir(exist_ok=True)
        write_record(record_path(folder, path, "digest"), STAMP_VERSION, fields)


def _identity(status: os.stat_result) -> list[int]:
    # The change time catches tools that put the modification time back.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _boot() -> str | None:
    return read_text(Path("/proc/sys/kernel/random/boot_id")) or None

"""Where this home's `serve` can be reached, or why it last ended."""

import fcntl
from dataclasses import asdict, dataclass, field
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.support import files

_FORMAT = 1


@dataclass(frozen=True)
class ServeRecord:
    pid: int
    url: str = ""
    local_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    drain_seconds: float = 0
    error: str | None = None
    # Lets this home's commands in when the server has only named keys.
    own_key: str | None = field(default=None, repr=False)
    # The program and the weights that it runs, or ran: `clean` leaves them.
    files: list[str] = field(default_factory=list)


def lock_path(home: Path) -> Path:
    """`serve` holds this file's lock for as long as it lives, so a stale record cannot mislead."""
    return home / "serve.lock"


def save_record(home: Path, record: ServeRecord) -> None:
    files.write_record(home / "serve.json", _FORMAT, asdict(record), private=True)


def last_record(home: Path) -> ServeRecord | None:
    try:
        stored = files.read_record(home / "serve.json", _FORMAT, "serve record")
        return ServeRecord(**files.known_fields(ServeRecord, stored))
    except (OmniError, TypeError):
        return None


def running_serve(home: Path) -> ServeRecord | None:
    try:
        with lock_path(home).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return last_record(home)
    except OSError:
        pass
    return None

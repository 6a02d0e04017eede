"""Where this home's `serve` can be reached, or why it last ended."""

import fcntl
import socket
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from omni_ascend.errors import OmniError
from omni_ascend.settings import Settings
from omni_ascend.support import files
from omni_ascend.support.addresses import same_server, url_of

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


def locate(settings: Settings) -> tuple[str, str | None]:
    """The server to talk to, and its key. This home's key goes to this home's server alone."""
    if settings.url:
        return settings.url, _key_for(settings.url, settings)
    if (record := running_serve(settings.home)) and record.local_url:
        return record.local_url, settings.api_key or record.api_key or record.own_key
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    return url_of(host, settings.port), settings.api_key


def _key_for(url: str, settings: Settings) -> str | None:
    """The key in config.toml is kept from other servers while it guards this home's own."""
    record = running_serve(settings.home)
    if not (record and settings.key_is_from_config):
        return settings.api_key
    # A server that is still starting has recorded neither its address nor its key.
    if record.url and record.api_key != settings.api_key:
        return settings.api_key
    trusted = [settings.config_url, *_addresses_of(record)]
    return settings.api_key if any(known and same_server(url, known) for known in trusted) else None


def _addresses_of(record: ServeRecord) -> list[str]:
    addresses = [record.url, record.local_url]
    parts = urlsplit(record.url)
    loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname or "")
    if loopback and parts.port:
        for host in (loopback, socket.gethostname()):
            addresses.append(url_of(host, parts.port, secure=parts.scheme == "https"))
    return addresses

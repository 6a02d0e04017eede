"""Which server a client talks to, and which key it shows there."""

import socket
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from omni_ascend.settings import Settings
from omni_ascend.support.addresses import same_server, url_of

if TYPE_CHECKING:
    from omni_ascend.settings.serve_record import ServeRecord


def locate(settings: Settings) -> tuple[str, str | None]:
    """The server to talk to, and its key. This home's key goes to this home's server alone."""
    if settings.url and not settings.key_is_from_config:
        return settings.url, settings.api_key
    from omni_ascend.settings.serve_record import running_serve

    record = running_serve(settings.home)
    if settings.url:
        return settings.url, _config_key_for(settings.url, settings, record)
    if record and record.local_url:
        return record.local_url, settings.api_key or record.api_key or record.own_key
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    return url_of(host, settings.port), settings.api_key


def _config_key_for(url: str, settings: Settings, record: "ServeRecord | None") -> str | None:
    """The key in config.toml is kept from other servers while it guards this home's own."""
    # A server that is still starting has recorded neither its address nor its key.
    if not record or (record.url and record.api_key != settings.api_key):
        return settings.api_key
    trusted = [settings.config_url, *_addresses_of(record)]
    return settings.api_key if any(known and same_server(url, known) for known in trusted) else None


def _addresses_of(record: "ServeRecord") -> list[str]:
    addresses = [record.url, record.local_url]
    parts = urlsplit(record.url)
    loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname or "")
    if loopback and parts.port:
        for host in (loopback, socket.gethostname()):
            addresses.append(url_of(host, parts.port, secure=parts.scheme == "https"))
    return addresses

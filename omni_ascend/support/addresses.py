"""Hosts and URLs as users write them."""

import ipaddress
from urllib.parse import urlsplit

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

NODE_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
NODE_NAME_RULE = "up to 63 letters, digits, dots, dashes and underscores"
_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def url_of(host: str, port: int, *, secure: bool = False) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"{'https' if secure else 'http'}://{name}:{port}"


def same_server(first: str, second: str) -> bool:
    """Whether two written addresses agree in scheme, host, port and path."""
    try:
        return _server_parts(first) == _server_parts(second)
    except UsageError:
        return False


def _server_parts(written: str) -> tuple[object, ...]:
    parts = urlsplit(base_url(written))
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
    port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    # Parsers disagree on where the host starts after a user name, so that must agree too.
    return parts.scheme, parts.username, parts.password, host, port, parts.path


def base_url(written: str) -> str:
    """`host:port`, `ws://host:port/backend` and `http://host:port/v1/` all name one server."""
    try:
        parts = urlsplit(written if "://" in written else f"http://{written}")
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix("/backend").removesuffix("/v1")
            return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{path}"
    except ValueError:
        pass
    raise UsageError(
        phrase("{written!r} is not a server's address.", written=written),
        "Write it as http://HOST:PORT.",
    )

"""The checks that keep foreign web pages out."""

import ipaddress
import re
import socket
from urllib.parse import urlsplit

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings


def origin_is_listed(origin: str, settings: Settings) -> bool:
    patterns = (re.escape(listed.lower().rstrip("/")) for listed in settings.allow_origin)
    return any(re.fullmatch(each.replace(r"\*", ".+"), origin.lower()) for each in patterns)


def check_host(host: str, settings: Settings) -> None:
    """A page can point its own name at us. It cannot do that with an address, nor know a key."""
    name = _split(f"//{host}")[0]
    ours = ("localhost", socket.gethostname(), settings.host, *settings.allow_host)
    if name in map(str.lower, ours) or "*" in ours:
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        raise RefusedError(
            phrase("This server does not answer to the host name {name!r}.", name=name),
            "Start it with --allow-host or --api-key.",
            reason=Reason.FORBIDDEN_HOST,
        ) from None


def check_origin(origin: str, hosts: list[str], settings: Settings) -> None:
    """`hosts` are the names by which the browser may have asked for our own page."""
    name, port = _split(origin)
    is_ours = name and any((name, port) == _split(f"//{host}") for host in hosts)
    if not (is_ours or origin_is_listed(origin, settings)):
        raise RefusedError(
            phrase("Pages from the origin {origin!r} may not use this server.", origin=origin),
            "Start it with --allow-origin, or behind a proxy with --trusted-proxy.",
            reason=Reason.FORBIDDEN_ORIGIN,
        )


def _split(url: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", None if parts.port in (80, 443) else parts.port
    except ValueError:
        return "", None

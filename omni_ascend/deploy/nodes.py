"""The addresses and names that may enter a balancer's config."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support.addresses import NODE_NAME, NODE_NAME_RULE, base_url, url_of

_HOST_NAME = r"[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*\.?"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    secure: bool = False

    @property
    def url(self) -> str:
        return url_of(self.host, self.port, secure=self.secure)

    @property
    def is_named(self) -> bool:
        return not _is_ip_address(self.host)

    def __str__(self) -> str:
        return self.url.partition("://")[2]


@dataclass(frozen=True)
class Node:
    name: str
    address: Address
    engines: int


def node_address(written: str) -> Address:
    parts = urlsplit(base_url(written))
    if "@" in parts.netloc:
        raise UsageError("--node cannot hold a user name or password.", "Pass --api-key instead.")
    if parts.path or not _is_host(parts.hostname or ""):
        raise UsageError(
            phrase("--node is {written!r}.", written=written),
            "Write it as http://HOST:PORT, with no path.",
        )
    secure = parts.scheme == "https"
    return Address(parts.hostname or "", parts.port or (443 if secure else 80), secure)


def bind_address(written: str) -> Address:
    """`HOST:PORT` or `[IPV6]:PORT`. As in HAProxy, `*:PORT` and `:PORT` mean every address."""
    found = re.fullmatch(r"(?:\[(.+:.*)\]|([^:]*)):([0-9]{1,5})", written.lower())
    if found and 0 < int(found[3]) <= 65535:
        host = found[1] or ("0.0.0.0" if found[2] in ("", "*") else found[2])
        if _is_host(host):
            return Address(host, int(found[3]))
    raise UsageError(
        phrase("--bind is {written!r}.", written=written),
        "Write it as HOST:PORT, such as 0.0.0.0:28100 or [::]:28100.",
    )


def node_from_status(address: Address, status: Mapping[str, object]) -> Node:
    """The answer comes from the network, so nothing in it is trusted."""
    name, engines = status.get("node"), status.get("engines")
    if not isinstance(name, str) or not isinstance(engines, list) or not engines:
        raise OmniError(
            phrase("{url}/status does not give a node's name and engines.", url=address.url),
            "Point --node at an `omni-ascend serve`.",
        )
    if not re.fullmatch(NODE_NAME, name):
        raise OmniError(
            phrase(
                "{url} has the node name {name!r}, which cannot go into a config.",
                url=address.url,
                name=name[:80],
            ),
            phrase(
                "Start it with a --node-name of {node_name_rule}.", node_name_rule=NODE_NAME_RULE
            ),
        )
    return Node(name, address, len(engines))


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return "%" not in host  # an IPv6 zone may be any text


def _is_host(host: str) -> bool:
    only_numbers = re.fullmatch(r"[0-9.]+", host)
    return _is_ip_address(host) or bool(re.fullmatch(_HOST_NAME, host) and not only_numbers)

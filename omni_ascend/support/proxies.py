"""Whose forwarding headers count, and which address they name."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase


class TrustedProxies:
    def __init__(self, written: Iterable[str], flag: str = "--trusted-proxy") -> None:
        self.networks = [_network(each, flag) for each in written]

    def includes(self, peer: str) -> bool:
        address = _address(peer) if self.networks else None
        return address is not None and any(address in network for network in self.networks)

    def client(self, peer: str, forwarded_for: Sequence[str]) -> str:
        """Each proxy adds its own peer on the right. All further left is the client's own word."""
        hops = ",".join(forwarded_for).split(",")
        while hops and self.includes(peer) and (earlier := _address(hops.pop())):
            peer = str(earlier)
        return peer


def _network(written: str, flag: str) -> IPv4Network | IPv6Network:
    try:
        if "%" not in written:  # a zone may hold any text, and networks go into config files
            return ip_network(written, strict=False)
    except ValueError:
        pass
    raise UsageError(
        phrase("{flag} is {written!r}.", flag=flag, written=written),
        "Give an address or a network, such as 127.0.0.1 or 10.0.0.0/24.",
    )


def _address(written: str) -> IPv4Address | IPv6Address | None:
    """Some proxies add the port."""
    text = written.strip()
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address

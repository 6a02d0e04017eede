"""The proxy that https_proxy, http_proxy or all_proxy names, and its faults."""

import os
import re
import socket
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import requests
import socks
import urllib3

from omni_ascend.errors import UnreachableError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support.addresses import is_loopback

_SOCKS_PORT = 1080
_PORTS = {"http": 80, "https": 443}
_PORTS |= dict.fromkeys(("socks4", "socks4a", "socks5", "socks5h"), _SOCKS_PORT)
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class OutboundProxy:
    variable: str
    scheme: str
    host: str
    port: int
    login: tuple[str, str] | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.variable} ({self.host}:{self.port})"

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    def tunnel(self, host: str, port: int, seconds: float) -> socket.socket:
        """A connection through SOCKS, for a library that knows only HTTP proxies."""
        user, password = self.login or (None, None)
        link: socket.socket = socks.create_connection(
            (host, port),
            seconds,
            proxy_type=socks.SOCKS4 if "4" in self.scheme else socks.SOCKS5,
            proxy_addr=self.host,
            proxy_port=self.port,
            proxy_rdns=self.scheme in ("socks4a", "socks5h"),
            proxy_username=user,
            proxy_password=password,
        )
        return link


def proxy_for(url: str) -> OutboundProxy | None:
    """The one that requests would take. None for loopback, which a proxy cannot reach."""
    target = urlsplit(url)
    if is_loopback(target.hostname or ""):
        return None
    proxies = requests.utils.get_environ_proxies(url)
    kind = target.scheme if target.scheme in proxies else "all"
    if not (written := proxies.get(kind)):
        return None
    variable = f"{kind}_proxy" if os.environ.get(f"{kind}_proxy") else f"{kind}_proxy".upper()
    try:
        whole = requests.utils.prepend_scheme_if_needed(written, "http")  # type: ignore[no-untyped-call]
        parts = urllib3.util.parse_url(whole)
        scheme, host = parts.scheme or "", parts.host or ""
        if scheme in _PORTS and re.fullmatch(r"[\w.-]+|\[.*\]", host) and parts.path in (None, "/"):
            port = parts.port or _PORTS[scheme]
            user, _, password = map(unquote, (parts.auth or "").partition(":"))
            login = (user, password) if user else None
            return OutboundProxy(variable, scheme, host.strip("[]"), port, login)
    except ValueError:
        pass
    # Its value can hold a password.
    raise UsageError(
        phrase("The variable {variable} is not the address of a proxy.", variable=variable),
        "Write it like http://127.0.0.1:7890 or socks5h://127.0.0.1:1080, or unset it.",
    )


def check_proxy(url: str) -> None:
    """Raise if the proxy for `url` is mistyped, or takes no connection."""
    if proxy := proxy_for(url):
        try:
            socket.create_connection((proxy.host, proxy.port), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise UnreachableError(
                phrase(
                    "Cannot connect to the proxy in {proxy}: {detail}.",
                    proxy=proxy,
                    detail=getattr(error, "strerror", None) or error,
                ),
                phrase("Start the proxy, or correct or unset {variable}.", variable=proxy.variable),
            ) from error


def proxy_failure(error: BaseException, url: str) -> str | None:
    """What to say if the proxy failed a request for `url`. A mistyped one raises."""
    proxy = proxy_for(url)
    link: BaseException | None = error
    while link and not isinstance(link, requests.exceptions.ProxyError | socks.ProxyError):
        link = link.__cause__ or link.__context__
    if not link or not proxy:
        return None
    host = urlsplit(url).hostname
    return phrase("The proxy in {proxy} does not connect to {host}.", proxy=proxy, host=host)

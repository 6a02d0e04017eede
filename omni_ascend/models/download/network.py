"""Requests to a hub: redirects that leave the token behind, and failures in plain words."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support.addresses import is_loopback
from omni_ascend.support.proxy_variables import proxy_failure
from omni_ascend.version import VERSION

CONNECT_SECONDS = 10.0
STALL_SECONDS = 15.0
MAX_REDIRECTS = 10
NETWORK_FIX = (
    "Check the network and any proxy (https_proxy), or choose another source with --hub or "
    "--endpoint. Run the same command again to resume."
)


class HubFault(OmniError):
    """A request failed. Unless the fault is `final`, another try may succeed."""

    def __init__(
        self, cause: str, fix: str = NETWORK_FIX, *, final: bool = False, wait: float = 0
    ) -> None:
        super().__init__(cause, fix)
        self.final = final
        self.wait = wait


def host_of(url: str) -> str:
    """The part of an address that is safe to show: no password, no signature."""
    return urlsplit(url).netloc.rpartition("@")[2]


def same_origin(one: str, other: str) -> bool:
    def origin(url: str) -> tuple[str, str | None, int]:
        # Parsed as the connection will parse it, so that no spelling can fool the comparison.
        parts = urllib3.util.parse_url(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return parts.scheme or "", parts.host, port

    return origin(one) == origin(other)


def choose_route(session: requests.Session, url: str) -> None:
    """Use the environment's proxy, except for loopback, which a proxy cannot reach."""
    session.trust_env = not is_loopback(urlsplit(url).hostname or "")
    session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True


def get(
    session: requests.Session,
    url: str,
    endpoint: str,
    credentials: Mapping[str, str],
    headers: Mapping[str, str] | None = None,
) -> requests.Response:
    """Follow redirects, showing `credentials` to `endpoint` alone. The body is left unread."""
    common = {"User-Agent": f"omni-ascend/{VERSION}", "Accept-Encoding": "identity"}
    history: list[requests.Response] = []
    while len(history) <= MAX_REDIRECTS:
        with network_faults(url):
            choose_route(session, url)
            secret = credentials if same_origin(url, endpoint) else {}
            response = session.get(
                url,
                headers={**common, **(headers or {}), **secret},
                stream=True,
                allow_redirects=False,
                timeout=(CONNECT_SECONDS, STALL_SECONDS),
            )
            if not response.is_redirect:
                response.history = history
                return response
            response.close()
            history.append(response)
            url = urljoin(url, session.get_redirect_target(response))
    raise HubFault(phrase("{url} redirects in a circle.", url=host_of(url)), final=True)


@contextmanager
def network_faults(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, urllib3.exceptions.HTTPError, ValueError) as error:
        raise describe(error, url) from error


def describe(error: BaseException, url: str) -> HubFault:
    """Name the innermost cause; the libraries' own messages repeat signed addresses."""
    host, chain = host_of(url), [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    root = chain[-1]
    if isinstance(root, ssl.SSLCertVerificationError):
        return HubFault(
            phrase(
                "The certificate of {host} is not trusted: {verify_message}.",
                host=host,
                verify_message=root.verify_message,
            ),
            "Check the clock. Behind a proxy that inspects TLS, set REQUESTS_CA_BUNDLE to its CA.",
            final=True,
        )
    try:
        if cause := proxy_failure(error, url):
            return HubFault(cause)
    except UsageError as mistyped:  # a redirect can lead to another variable than the hub's
        return HubFault(mistyped.cause, mistyped.fix, final=True)
    if isinstance(root, TimeoutError):
        return HubFault(phrase("The connection to {host} stalled.", host=host))
    if isinstance(root, OSError) and root.strerror:
        return HubFault(
            phrase(
                "The connection to {host} failed: {strerror}.", host=host, strerror=root.strerror
            )
        )
    return HubFault(
        phrase(
            "{host} broke off or garbled its reply ({name}).", host=host, name=type(root).__name__
        )
    )


def status_fault(response: requests.Response, token_variable: str, *, from_hub: bool) -> HubFault:
    """A refusal by the hub itself is final; one by its file host may be an expired address."""
    status = response.status_code
    cause = phrase("{url} answered HTTP {status}", url=host_of(response.url), status=status)
    if from_hub and status in (401, 403):
        return HubFault(
            phrase("{cause}: access denied.", cause=cause),
            phrase(
                "Set {token_variable} to a valid token, or unset it: the public files need none.",
                token_variable=token_variable,
            ),
            final=True,
        )
    if from_hub and status == 404:
        return HubFault(
            phrase("{cause}: not found.", cause=cause),
            "Check that --hub names the kind of hub at --endpoint. "
            "If the file has moved, pin again with `omni-ascend lock`.",
            final=True,
        )
    wait = re.fullmatch(r"[0-9]+", response.headers.get("Retry-After", ""))
    return HubFault(phrase("{cause}.", cause=cause), wait=float(wait[0]) if wait else 0)

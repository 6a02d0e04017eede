"""Ask for a range of a file, and believe only what the reply says it holds."""

import re
from collections.abc import Iterator
from contextlib import suppress

import requests

from omni_ascend.models.download import network
from omni_ascend.models.download.hubs import Hub
from omni_ascend.models.download.network import HubFault
from omni_ascend.models.download.spans import ByteSpan
from omni_ascend.models.lockfile import LockedFile
from omni_ascend.phrases import phrase

READ_BLOCK = 1 << 18


class RangeReply:
    """The body covers `start` to `end` of the file, which need not be what was asked for."""

    def __init__(self, response: requests.Response, size: int) -> None:
        self._response = response
        self.url = response.url
        self.host = network.host_of(response.url)
        # ModelScope answers ranges of small files with 200, so the header decides.
        header = response.headers.get("Content-Range", "")
        span = re.fullmatch(
            r"bytes[ =]([0-9]+)-([0-9]+)/([0-9]+|\*)", header.strip(), re.IGNORECASE
        )
        self.ranged = span is not None
        self.start, self.end = (int(span[1]), int(span[2]) + 1) if span else (0, size)
        total = span[3] if span else response.headers.get("Content-Length", "")
        if "Content-Encoding" in response.headers and not span:
            total = ""
        stated = int(total) if total.isdecimal() else None
        if stated == 0 or response.status_code == 204:
            raise self._empty()
        if stated != size and "html" in response.headers.get("Content-Type", ""):
            raise self._web_page()
        if response.status_code == 206 and not span:
            raise HubFault(
                phrase("{host} sent a part of the file without saying which.", host=self.host)
            )
        if stated not in (size, None):
            raise WrongSize(
                phrase(
                    "{host} offers {stated:,} bytes, and the lock pins {size:,}.",
                    host=self.host,
                    stated=stated,
                    size=size,
                )
            )
        self._unsure = stated is None

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each block with its offset, as soon as it arrives, so that a drop loses nothing."""
        offset = self.start
        with network.network_faults(self.url):
            while block := self._response.raw.read1(READ_BLOCK, decode_content=True):
                page = self._unsure and not offset and re.match(rb"(?i)\s*<(!doctype|html)", block)
                if page:
                    raise self._web_page()
                yield offset, block
                offset += len(block)
        if offset == self.start:
            raise self._empty()
        if offset < self.end:
            raise HubFault(phrase("{host} broke off its reply.", host=self.host))

    def close(self) -> None:
        self._response.close()

    def _empty(self) -> HubFault:
        return HubFault(
            phrase("{host} sent an empty reply; the file host may be blocked.", host=self.host)
        )

    def _web_page(self) -> HubFault:
        return HubFault(
            phrase(
                "{host} sent an HTML page, not the file; a proxy or login may intervene.",
                host=self.host,
            )
        )


class WrongSize(HubFault):
    """The hub's file may have changed, or something else may have answered in its place."""


def request_span(
    hub: Hub, session: requests.Session, file: LockedFile, span: ByteSpan, shortcut: str | None
) -> RangeReply:
    """`shortcut` is where the hub last redirected to; such addresses expire."""
    if shortcut:
        with suppress(HubFault):
            return _request(hub, session, shortcut, file.size, span)
    return _request(hub, session, hub.url(file.path), file.size, span)


def _request(
    hub: Hub, session: requests.Session, url: str, size: int, span: ByteSpan
) -> RangeReply:
    headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"}
    response = network.get(session, url, hub.endpoint, hub.credentials, headers)
    try:
        if response.status_code == 416:
            raise WrongSize(
                phrase(
                    "{url} has a shorter file than the lock pins.",
                    url=network.host_of(response.url),
                )
            )
        if not response.ok:
            raise network.status_fault(response, hub.token_variable, from_hub=not response.history)
        return RangeReply(response, size)
    except HubFault:
        response.close()
        raise

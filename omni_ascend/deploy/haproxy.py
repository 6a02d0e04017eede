"""An HAProxy config that puts several hosts behind one queue."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2

from omni_ascend.deploy.nodes import Address, Node
from omni_ascend.errors import (
    BusyError,
    EngineError,
    OmniError,
    RefusedError,
    UnavailableError,
    UsageError,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.failures import error_body
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.support.addresses import is_loopback
from omni_ascend.support.proxies import TrustedProxies

_TEMPLATE = Path(__file__).with_name("haproxy.cfg.j2")
# For connections that hold no engine: idle keep-alive, Realtime, status, close and the page.
_SPARE_CONNECTIONS = 1000
_LONGEST_TIMEOUT_MS = 2**31 - 1
_FAILURES = {
    "legacy": RefusedError(
        "The legacy API (/v1/stream/*) is not served by the load balancer: the calls of one turn "
        "would reach different hosts, and they name files on one host.",
        "Call a host directly, or use /backend or /v1/chat/completions.",
        reason=Reason.LEGACY_NOT_BALANCED,
    ),
    "unknown_session": RefusedError("session not found", reason=Reason.NOT_FOUND),
    "queue_full": BusyError(
        "The queue of the load balancer is full.", "Try again shortly.", reason=Reason.QUEUE_FULL
    ),
    "no_host": UnavailableError(
        "No host is ready, or none became free in time.",
        "Try again shortly.",
        reason=Reason.NO_HOST,
    ),
    "host_lost": EngineError(
        "The host closed the connection before it had answered.",
        "Send the request again.",
        reason=Reason.CONNECTION_LOST,
    ),
    "host_silent": EngineError(
        "The host has stopped answering.", "Look at its log.", reason=Reason.TIMEOUT
    ),
}


def config(
    nodes: Sequence[Node],
    bind: Address,
    settings: Settings,
    *,
    ca_file: Path | None = None,
    follow_dns: bool = False,
) -> str:
    """With `follow_dns`, names are looked up while HAProxy runs and need not exist at its start."""
    _check(nodes, bind)
    templates = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return templates.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        nodes=nodes,
        bind=bind,
        follow_dns=follow_dns,
        proxies=TrustedProxies(settings.trusted_proxy).networks,
        max_queue=settings.max_queue,
        wait_ms=min(round(settings.max_wait * 1000), _LONGEST_TIMEOUT_MS),
        connections=sum(node.engines for node in nodes) + settings.max_queue + _SPARE_CONNECTIONS,
        servers={node.name: _server(node, ca_file, follow_dns) for node in nodes},
        ids={node.name: _id_pattern(node) for node in nodes},
        answers={name: _answer(error) for name, error in _FAILURES.items()},
    )


def _check(nodes: Sequence[Node], bind: Address) -> None:
    seen: dict[str, Node] = {}
    for node in nodes:
        if (first := seen.setdefault(node.name, node)) is not node:
            raise OmniError(
                phrase(
                    "{url} and {other_url} both have the node name {name}, so a close call could "
                    "not find its host.",
                    url=first.address.url,
                    other_url=node.address.url,
                    name=node.name,
                ),
                "Name each host once, and give each its own `serve --node-name`.",
            )
        everywhere = bind.host in ("0.0.0.0", "::") and is_loopback(node.address.host)
        if node.address.port == bind.port and (everywhere or node.address.host == bind.host):
            raise UsageError(
                phrase(
                    "--bind {bind} is where the node {name} listens.", bind=bind, name=node.name
                ),
                "Choose another port.",
            )


def _id_pattern(node: Node) -> str:
    """Matches the whole id, since a prefix alone would give the sessions of `a-b` to `a`."""
    return f"{node.name.replace('.', '[.]')}-[0-9a-f]+"


def _server(node: Node, ca_file: Path | None, follow_dns: bool) -> str:
    address = node.address
    words = ["server", node.name, str(address)]
    if follow_dns:
        words.append("resolvers cluster init-addr none")
    elif address.is_named:
        words.append("init-addr libc,none")
    if address.secure:
        words.append(f"ssl verify required ca-file {_authorities(address, ca_file)}")
        if address.is_named:
            name = address.host.rstrip(".")
            words.append(f"sni str({name}) check-sni {name} verifyhost {name}")
    return " ".join(words)


def _authorities(address: Address, ca_file: Path | None) -> str:
    if not ca_file and not address.is_named:
        raise UsageError(
            phrase(
                "HAProxy cannot match a certificate to an IP address, as in {url}.", url=address.url
            ),
            "Use the host's name, or give your own authority with --ca-file.",
        )
    if not str(ca_file).isprintable():
        raise UsageError(
            phrase("HAProxy cannot read the path {ca_file!r}.", ca_file=str(ca_file)), "Rename it."
        )
    return shlex.quote(str(ca_file)) if ca_file else "@system-ca"


def _answer(error: OmniError) -> str:
    """The gateway's own shape of error, so that clients treat both alike."""
    body = shlex.quote(json.dumps(error_body(error)))
    status = error.known_reason.status
    retry = " hdr Retry-After 2" if status in (429, 503) else ""
    return f"status {status} content-type application/json string {body}{retry}"

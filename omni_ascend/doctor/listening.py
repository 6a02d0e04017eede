"""The port and the certificate."""

import asyncio
from collections.abc import Iterator

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if, from_error
from omni_ascend.gateway.listener import cannot_listen, tls_context


def check_port(situation: Facts) -> Iterator[Finding]:
    host, port, running = situation.settings.host, situation.settings.port, situation.running
    if running and (not running.url or running.url.endswith(f":{port}")):
        yield Finding("port", "ok", f"This home's serve (pid {running.pid}) has {port}.")
        return
    try:
        asyncio.run(_bind(host, port))
    except (OSError, UnicodeError) as error:
        # The server that runs here has a port of its own.
        yield from_error("port", cannot_listen(host, port, error), error_if(not running))
    else:
        yield Finding("port", "ok", f"{port or 'A port'} on {host} is free.")


async def _bind(host: str, port: int) -> None:
    """As `serve` does, on every address that the name has."""
    loop = asyncio.get_running_loop()
    (await loop.create_server(asyncio.Protocol, host, port, start_serving=False)).close()


def check_tls(situation: Facts) -> Iterator[Finding]:
    if tls_context(situation.settings):
        yield Finding("tls", "ok", f"{situation.settings.tls_cert} and its key can be loaded.")

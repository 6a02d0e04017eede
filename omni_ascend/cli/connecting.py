"""The flags of every command that talks to a server."""

from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import Function, setting_options
from omni_ascend.cli.output import note

if TYPE_CHECKING:
    from omni_ascend.client.api import Client


def client_options(function: Function) -> Function:
    """Pass what they collect on to `make_client`."""
    function = click.option(
        "--bare-context",
        type=click.IntRange(2048),
        default=4096,
        show_default=True,
        help="The -c of a bare engine, which cannot be asked. A gateway knows its own.",
    )(function)
    function = click.option(
        "--protocol",
        type=click.Choice(["ws", "legacy"], case_sensitive=False),
        default="ws",
        show_default=True,
        help="The WebSocket /backend, or the legacy HTTP API.",
    )(function)
    return setting_options("url", "api_key")(function)


def make_client(**flags: Any) -> "Client":
    from omni_ascend.client.api import Client

    return Client(on_wait=note, **flags)

"""The flags that transcribe, speak and talk share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import setting_options

if TYPE_CHECKING:
    from omni_ascend.client.transports.server import Server

server_options = setting_options("url", "api_key")
voice_option = click.option(
    "--voice",
    metavar="FILE",
    help="5 to 10 s of speech whose manner to follow. This engine does not change its timbre.",
)
output_device_option = click.option(
    "--output-device", metavar="NAME", help="The loudspeaker, by its number or part of its name."
)


def make_server(flags: dict[str, Any], on_wait: Callable[[str], None]) -> "Server":
    from omni_ascend.client.transports.server import Server
    from omni_ascend.settings import load_settings
    from omni_ascend.settings.serve_record import locate
    from omni_ascend.support.addresses import base_url

    url, api_key = locate(load_settings(flags))
    return Server(base_url(url), api_key, on_wait=on_wait)

"""The flags that chat, transcribe, speak and talk share."""

import click

from omni_ascend.cli.options import Function, setting_options

server_options = setting_options("url", "api_key")
voice_option = click.option(
    "--voice",
    metavar="FILE",
    help="5 to 10 s of speech whose manner to follow. This engine does not change its timbre.",
)
output_device_option = click.option(
    "--output-device", metavar="NAME", help="The loudspeaker, by its number or part of its name."
)


def client_options(function: Function) -> Function:
    """What they collect are arguments of `Client`."""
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
    return server_options(function)

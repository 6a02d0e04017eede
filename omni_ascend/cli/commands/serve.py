from typing import Any

import click

from omni_ascend.cli.options import setting_options, simulate_option
from omni_ascend.cli.serving import ServingCommand, run_serve, serve_options
from omni_ascend.settings import load_settings


@click.command("serve", cls=ServingCommand)
@simulate_option
@setting_options("text_engine")
@serve_options
def command(simulate: bool, detach: bool, engine_flags: tuple[str, ...], **flags: Any) -> None:
    """Run the engines under supervision, behind one queue."""
    run_serve(load_settings(flags), engine_flags, simulate=simulate, detach=detach)

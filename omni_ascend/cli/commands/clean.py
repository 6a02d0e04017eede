from contextlib import nullcontext
from typing import Any

import click

from omni_ascend.cli.columns import padded
from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import note
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.translation import translate


@click.command("clean")
@click.option("-y", "--yes", is_flag=True, help="Remove what is listed.")
@setting_options("variant", "model_dir", "lock")
def command(yes: bool, **flags: Any) -> None:
    """List unused variants and build trees; with --yes, remove them.

    Whatever is running or was served last stays, and so does --variant.
    """
    from omni_ascend.models.download.progress import format_size
    from omni_ascend.service.cleaning import find_unused, nothing_else_writing

    settings = load_settings(flags)
    total = 0
    with nothing_else_writing(settings) if yes else nullcontext():
        unused = find_unused(settings)
        for each in unused:
            total += (size := each.size)
            click.echo(f"{format_size(size):>9}  {padded(translate(each.kind), 15)} {each.path}")
            if yes:
                each.remove()
    if not unused:
        note("There is nothing to remove.")
    elif yes:
        note(phrase("Removed {total}.", total=format_size(total)))
    else:
        note(phrase("Nothing was removed. Add --yes to free {total}.", total=format_size(total)))

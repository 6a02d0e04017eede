from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import counted, note, say, warn
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings


@click.command("lock")
@setting_options("hub", "endpoint")
@click.option("--revision", help="Branch, tag or commit to pin [default: the main branch].")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="models.lock",
    help="File to write [default: ./models.lock].",
)
def command(revision: str | None, output: Path, **flags: Any) -> None:
    """Pin the files that the hub has today.

    Give the result to `download --lock`.
    """
    from omni_ascend.models.download.pinning import differences, pin
    from omni_ascend.models.lockfile import load_lock, write_lock

    output = output.expanduser()
    if output.exists() and not output.is_file():
        raise UsageError(
            phrase("{output} is not an ordinary file.", output=output), "Give --output a file name."
        )
    settings = load_settings(flags)
    bundled = load_lock(None)
    lock = pin(bundled, settings.hub, settings.endpoint, revision)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_lock(lock, output.resolve())
    for change, file in differences(bundled, lock):
        if change == "absent" and file.role != "llm":
            warn(
                phrase(
                    "The hub does not list {path}, which {role} needs.",
                    path=file.path,
                    role=file.role,
                )
            )
        else:
            note(f"{change:<8}{file.path}")
    pinned = counted(len(lock.files), "file")
    say(
        phrase(
            "Pinned {pinned} in {output}: {variants}.",
            pinned=pinned,
            output=output,
            variants=", ".join(lock.variants),
        )
    )

import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import click

from omni_ascend.errors import OmniError
from omni_ascend.settings import load_settings
from omni_ascend.support.printable import printable

_POLL_SECONDS = 0.2


@click.command("logs")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="Lines of each log.",
)
@click.option("-f", "--follow", is_flag=True, help="Go on printing what is added.")
@click.option("--engine", type=click.IntRange(0), help="Only this engine's log.")
def command(lines: int, follow: bool, engine: int | None) -> None:
    """Show the logs of the engines and of the server. They can hold users' words."""
    folder = load_settings().home / "logs"
    names = ("engine-*.log", "serve.log") if engine is None else (f"engine-{engine}.log",)
    paths = [path for name in names for path in sorted(folder.glob(name))]
    if not paths:
        raise OmniError(f"There is no such log in {folder}.", "`omni-ascend serve` writes them.")
    offsets = {}
    for path in paths:
        with path.open("rb") as file:
            _show(path, b"".join(deque(file, lines)))
            offsets[path] = file.tell()
    while follow:
        time.sleep(_POLL_SECONDS)
        for path, offset in offsets.items():
            with suppress(FileNotFoundError), path.open("rb") as file:
                rotated = path.stat().st_size < offset
                file.seek(0 if rotated else offset)
                if added := file.read():
                    _show(path, added)
                offsets[path] = file.tell()


def _show(path: Path, data: bytes) -> None:
    text = data.decode(errors="replace")
    harmless = printable(text, keep="\n\t")
    click.echo(f"==> {path} <==\n{harmless.rstrip()}")

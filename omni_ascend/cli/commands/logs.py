import glob
import json
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import click

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.support.printable import printable

_POLL_SECONDS = 0.2
_REQUESTS = "requests.jsonl"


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
@click.option("--engine", metavar="NUMBER|text", help="Only this engine's log.")
@click.option("--request", metavar="ID", help="Only the line of this request, as JSON.")
def command(lines: int, follow: bool, engine: str | None, request: str | None) -> None:
    """Show the logs of the engines, the server and its requests. They can hold users' words."""
    folder = load_settings().home / "logs"
    if request is not None:
        if follow or engine is not None:
            raise UsageError("--request cannot go with --follow or --engine.")
        _show_request(folder, request.strip())
        return
    every_log = ("engine-*.log", "serve.log", _REQUESTS)
    names = every_log if engine is None else (glob.escape(f"engine-{engine}.log"),)
    paths = [path for name in names for path in sorted(folder.glob(name))]
    if not paths:
        raise OmniError(
            phrase("There is no such log in {folder}.", folder=folder),
            "`omni-ascend serve` writes them.",
        )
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


def _show_request(folder: Path, request_id: str) -> None:
    """A client may give several requests one id. The oldest comes first."""
    field = f'"id": {json.dumps(request_id)},'
    found = [
        line
        for path in sorted(folder.glob(f"{_REQUESTS}*"), reverse=True)
        for line in path.read_text("utf-8", "replace").splitlines()
        if field in line
    ]
    if not found:
        raise OmniError(
            phrase(
                "No request in {path} has the id {request_id!r}.",
                path=folder / _REQUESTS,
                request_id=request_id,
            ),
            "A request is logged when it ends, on the host that served it.",
        )
    click.echo("\n".join(map(printable, found)))


def _show(path: Path, data: bytes) -> None:
    text = data.decode(errors="replace")
    harmless = printable(text, keep="\n\t")
    click.echo(f"==> {path} <==\n{harmless.rstrip()}")

"""`restart`: check new settings, and only then replace the running server."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from omni_ascend.cli.commands import serve
from omni_ascend.cli.options import now_option
from omni_ascend.cli.output import note, warn
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings

if TYPE_CHECKING:
    from omni_ascend.cli.invocation import Invocation
    from omni_ascend.settings.serve_record import ServeRecord

_OF_SERVE = [each for each in serve.command.params if each.name not in ("detach", "debug")]


@click.command("restart", params=_OF_SERVE)
@click.option("--check", "only_check", is_flag=True, help="Check the settings, and stop nothing.")
@click.option("--fresh", is_flag=True, help="Forget the running server's flags and variables.")
@now_option
@click.pass_context
def command(
    context: click.Context, /, only_check: bool, fresh: bool, now: bool, **flags: Any
) -> None:
    """Check new settings, then replace your running server with a detached one.

    It keeps its flags and variables unless you give others, and reads config.toml again.
    """
    from omni_ascend.cli.invocation import Invocation
    from omni_ascend.service.stopping import stop_server
    from omni_ascend.settings.serve_record import running_serve

    home = load_settings(flags).home
    if not (running := running_serve(home)):
        raise OmniError(
            phrase("No server is running in the home folder {home}.", home=home),
            "Start one with `omni-ascend serve --detach`.",
        )
    old = _on_its_port(Invocation.of_process(running.pid, context.find_root()), running)
    given = Invocation.of(flags, os.environ, Path.cwd())
    new = given if fresh else old.overridden_by(given)
    _check(new, running)
    if only_check:
        note("The settings pass the checks.")
        return
    if running.pid == 1 or "NOTIFY_SOCKET" in old.environment:
        raise OmniError(
            "The settings pass the checks, but systemd or the container runs this server.",
            "Restart it there, for example with `systemctl restart omni-ascend`.",
        )
    note(phrase("The settings pass the checks. Stopping the server (pid {pid}).", pid=running.pid))
    try:
        stop_server(home, running, now=now)
    except KeyboardInterrupt:
        warn("Interrupted. The server still stops once its work is done, and no new one starts.")
        _tell_how_to_start(new)
        raise
    try:
        _start_either(new, old, home)
    except KeyboardInterrupt:
        warn("Interrupted. The old server has stopped, and the new one may not be running.")
        _tell_how_to_start(new)
        raise


def _tell_how_to_start(new: "Invocation") -> None:
    note(
        phrase(
            "When `omni-ascend status` finds none, start it with: {command_line}",
            command_line=new.command_line(),
        )
    )


def _start_either(new: "Invocation", old: "Invocation", home: Path) -> None:
    if new.start_detached(home) != 0:
        warn("The new server did not start. Trying the flags and variables of the old one.")
        outcome = "runs as before" if old.start_detached(home) == 0 else "is not running"
        raise OmniError(f"The restart failed, and the server {outcome}.", "The cause is above.")


def _on_its_port(old: "Invocation", running: "ServeRecord") -> "Invocation":
    """The clients of a server that took any free port must find its successor."""
    if old.flags.get("port") == 0 and running.url:
        return replace(old, flags={**old.flags, "port": urlsplit(running.url).port})
    return old


def _check(new: "Invocation", running: "ServeRecord") -> None:
    from omni_ascend.service.preflight import check_successor

    os.environ.update(new.environment)
    try:
        check_successor(
            load_settings(new.flags),
            new.flags.get("engine_flags", ()),
            simulate=new.flags.get("simulate", False),
            running_url=running.url,
        )
    except OmniError:
        note("The running server was left as it is.")
        raise

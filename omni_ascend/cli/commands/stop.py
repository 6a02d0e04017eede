import click

from omni_ascend.cli.options import now_option
from omni_ascend.cli.output import note, warn
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings


@click.command("stop")
@now_option
def command(now: bool) -> None:
    """Stop your running server, and wait until it has gone."""
    from omni_ascend.service.stopping import stop_server
    from omni_ascend.settings.serve_record import running_serve

    home = load_settings().home
    if not (record := running_serve(home)):
        note(phrase("No server is running in the home folder {home}.", home=home))
        return
    try:
        stop_server(home, record, now=now)
    except KeyboardInterrupt:
        warn(
            phrase(
                "Interrupted, but the server (pid {pid}) still stops once its work is done.",
                pid=record.pid,
            )
        )
        raise
    note(phrase("Stopped the server (pid {pid}).", pid=record.pid))

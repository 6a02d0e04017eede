from typing import Any

import click

from omni_ascend.cli.checkup_display import print_findings
from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import note
from omni_ascend.cli.serving import run_serve, serve_options
from omni_ascend.errors import OmniError
from omni_ascend.settings import load_settings

_TOLD = ("warning", "error")


@click.command("up", short_help="Check the host, download, build and serve.")
@click.option("--no-speech", is_flag=True, help="Do not download the files that speech needs.")
@setting_options(
    "hub", "endpoint", "download_jobs", "preset", "source", "ref", "mirror", "build_jobs"
)
@serve_options
def command(no_speech: bool, detach: bool, engine_flags: tuple[str, ...], **flags: Any) -> None:
    """Check the host, download, build and serve, skipping what is done."""
    from omni_ascend.checkup.examination import examine
    from omni_ascend.checkup.situation import Situation
    from omni_ascend.cli.commands.build import run_build
    from omni_ascend.cli.commands.download import run_download
    from omni_ascend.host.npus import survey_npus
    from omni_ascend.serve_record import running_serve
    from omni_ascend.service.running import check_settings

    settings = load_settings(flags)
    check_settings(settings, engine_flags)
    if running := running_serve(settings.home):
        note(f"Already serving at {running.url} (pid {running.pid}).")
        return
    situation = Situation(settings, survey_npus(), speech=not no_speech, will_download=True)
    checkup = examine(situation)
    print_findings([row for row in checkup.findings if row.status in _TOLD], err=True)
    if checkup.errors:
        raise OmniError(
            "The errors above would stop the work, so nothing was downloaded or built.",
            "Fix them and run `omni-ascend up` again; `omni-ascend doctor` shows every check.",
        )
    note("Checked the host: nothing stands in the way.")
    if not situation.has_own_weights:
        run_download(settings, speech=not no_speech)
    if situation.needs_build:
        run_build(settings)
    run_serve(settings, engine_flags, simulate=False, detach=detach)

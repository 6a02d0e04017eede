from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.doctor_display import print_findings
from omni_ascend.cli.options import setting_options, text_engine_option
from omni_ascend.cli.output import note
from omni_ascend.cli.serving import ServingCommand, run_serve, serve_options
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings

if TYPE_CHECKING:
    from omni_ascend.doctor.facts import Facts
    from omni_ascend.doctor.findings import Finding

_SHOWN = ("warning", "error")


@click.command("up", cls=ServingCommand, short_help="Check the host, build, download and serve.")
@click.option("--no-speech", is_flag=True, help="Do not download the files that speech needs.")
@text_engine_option
@setting_options(
    "hub",
    "endpoint",
    "download_jobs",
    "preset",
    "source",
    "ref",
    "text_source",
    "mirror",
    "build_jobs",
)
@serve_options
def command(
    no_speech: bool,
    detach: bool,
    engine_flags: tuple[str, ...],
    build_text_engine: bool,
    **flags: Any,
) -> None:
    """Check the host, build, download and serve, skipping what is done."""
    from omni_ascend.cli.commands.build import run_build
    from omni_ascend.cli.commands.download import run_download
    from omni_ascend.doctor.facts import Facts
    from omni_ascend.host.npu.survey import survey_npus
    from omni_ascend.service.preflight import check_settings
    from omni_ascend.settings.serve_record import running_serve

    settings = load_settings(flags)
    check_settings(settings, engine_flags)
    if running := running_serve(settings.home):
        note(phrase("Already serving at {url} (pid {pid}).", url=running.url, pid=running.pid))
        if build_text_engine:
            note("To add the text engine, run `omni-ascend build --text-engine`, then `restart`.")
        return
    facts = Facts(
        settings,
        survey_npus(),
        not no_speech,
        will_download=True,
        engine_flags=engine_flags,
        build_text_engine=build_text_engine,
    )
    shown = _stop_on_errors(facts, "nothing was downloaded or built", already_shown=[])
    note("Checked the host: nothing stands in the way.")
    # The build comes first, as only the built engine can show that it finds the NPU.
    if unbuilt := [each for each in (facts, facts.text) if each and each.needs_build]:
        for each in unbuilt:
            run_build(each.settings, each.project)
        built = replace(settings, source=None, ref=None, text_source=None, preset="auto")
        facts = replace(facts, settings=built, survey=survey_npus())
        _stop_on_errors(facts, "nothing was downloaded", already_shown=shown)
    if not facts.has_own_weights:
        run_download(settings, speech=not no_speech)
    run_serve(settings, engine_flags, simulate=False, detach=detach)


def _stop_on_errors(
    facts: "Facts", consequence: str, already_shown: list["Finding"]
) -> list["Finding"]:
    from omni_ascend.doctor.checks import run_checks

    checkup = run_checks(facts)
    shown = [row for row in checkup.findings if row.status in _SHOWN and row not in already_shown]
    print_findings(shown, err=True)
    if checkup.errors:
        raise OmniError(
            phrase(
                "The errors above would stop the work, so {consequence}.", consequence=consequence
            ),
            "Fix them and run `omni-ascend up` again; `omni-ascend doctor` shows every check.",
        )
    return shown

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.doctor_display import print_findings
from omni_ascend.cli.options import engine_flags_argument, setting_options, text_engine_option
from omni_ascend.cli.output import note, print_json, say
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings

if TYPE_CHECKING:
    from omni_ascend.doctor.checks import Checkup

_SETTINGS = (
    "variant model_dir lock preset source ref toolkit engine devices replicas split_mode "
    "allow_cpu_fallback context threads host port node_name api_key no_auth tls_cert tls_key "
    "text_source no_text_engine text_slots"
)


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.option(
    "--report",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write a bug report, without keys or conversation text.",
)
@click.option("--no-speech", is_flag=True, help="Do not ask for the files that speech needs.")
@text_engine_option
@setting_options(*_SETTINGS.split())
@engine_flags_argument
def command(
    as_json: bool, report: Path | None, no_speech: bool, engine_flags: tuple[str, ...], **flags: Any
) -> None:
    """Check this machine, and give the fix for each problem.

    Exits 1 only for what would stop a download, a build or a serve with these settings.
    """
    checkup = _run_checks(flags, engine_flags, speech=not no_speech)
    if as_json:
        print_json(checkup.as_json())
    else:
        print_findings(checkup.findings)
        say(phrase("\n{checkup}", checkup=_verdict(checkup)))
    if report:
        from omni_ascend.doctor.report import write_report

        write_report(report.absolute(), checkup)
        note(
            phrase(
                "Wrote {report}. It names paths and hardware; read it before you share it.",
                report=report,
            )
        )
    if checkup.errors:
        raise click.exceptions.Exit(1)


def _run_checks(flags: dict[str, Any], engine_flags: tuple[str, ...], *, speech: bool) -> "Checkup":
    from omni_ascend.doctor.checks import run_checks, without_settings
    from omni_ascend.doctor.facts import Facts
    from omni_ascend.host.npu.survey import survey_npus
    from omni_ascend.service.preflight import check_settings

    survey = survey_npus()
    try:
        settings = load_settings(flags)
        check_settings(settings, engine_flags)
    except (OmniError, OSError) as problem:
        return without_settings(problem, survey)
    return run_checks(
        Facts(
            settings,
            survey,
            speech,
            engine_flags=engine_flags,
            build_text_engine=flags["build_text_engine"],
        )
    )


def _verdict(checkup: "Checkup") -> str:
    if count := len(checkup.errors):
        return phrase(
            "{count} error{detail} would stop the work.",
            count=count,
            detail="s" if count > 1 else "",
        )
    if any(finding.status == "next" for finding in checkup.findings):
        return "Nothing stands in the way. `omni-ascend up` takes the next steps and serves."
    return "Nothing stands in the way."

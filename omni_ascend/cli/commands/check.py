from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import extractor_options, match_option
from omni_ascend.cli.output import warn
from omni_ascend.cli.reporting import (
    announce,
    prepare_report,
    publish,
    reach,
    report_options,
    target_options,
)
from omni_ascend.errors import UsageError
from omni_ascend.settings import Settings, load_settings

if TYPE_CHECKING:
    from omni_ascend.evaluation.target import Target
    from omni_ascend.speech.expectations import MatchRule


@click.command("check")
@click.option("--against", metavar="URL", help="Compare the answers with this server's.")
@click.option("--against-key", metavar="KEY", help="The API key of that server.")
@click.option(
    "--cases",
    "cases_file",
    type=click.Path(path_type=Path),
    help="Your own cases, as JSON Lines, in place of the built-in probes.",
)
@match_option
@click.option(
    "--min-speed",
    type=click.FloatRange(0),
    help="Fewest tokens a second that pass [default: 10, or 1 on a CPU or 310P].",
)
@click.option(
    "--voice", metavar="NAME", help="Test only how much this stored voice sounds like its clip."
)
@extractor_options
@report_options
@target_options
def command(
    against: str | None,
    against_key: str | None,
    cases_file: Path | None,
    match: "MatchRule | None",
    min_speed: float | None,
    voice: str | None,
    extractors: Path | None,
    as_json: bool,
    output: Path | None,
    timeout: float,
    **flags: Any,
) -> None:
    """Test a running server's answers. Exits 1 if any is damaged."""
    from omni_ascend.evaluation.check.probes import read_cases
    from omni_ascend.evaluation.check.run import check, check_against
    from omni_ascend.evaluation.reports.check_view import check_view
    from omni_ascend.evaluation.reports.storage import stamped
    from omni_ascend.settings.location import locate

    if voice and (against or cases_file):
        raise UsageError("--voice cannot go with --against or --cases.", "Run it on its own.")
    settings = load_settings(flags)
    cases = None
    if cases_file:
        cases = read_cases(cases_file, need_expected=not against, warn=warn, match=match)
    target = reach(*locate(settings), timeout)
    reference = reach(against, against_key, timeout) if against else None
    path = prepare_report(settings, output, "check")
    if voice:
        results = _check_voice(settings, target, voice, extractors)
    elif reference:
        results = check_against(target, reference, cases, announce)
    else:
        results = check(target, cases, min_speed, announce)
    report = stamped("check", results)
    publish(path, report, check_view(report), as_json)


def _check_voice(
    settings: Settings, target: "Target", name: str, folder: Path | None
) -> dict[str, Any]:
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.evaluation.check.voice import check_voice
    from omni_ascend.voices import extractors
    from omni_ascend.voices.store import VoiceStore

    voice = VoiceStore(settings.home).get(name)
    extractors.require_extra()
    with closing(DownloadDisplay()) as progress:
        [path] = extractors.obtain([extractors.SPEAKER_MODEL], settings, folder, progress)
    return check_voice(target, voice, extractors.SpeakerModel(path), announce)

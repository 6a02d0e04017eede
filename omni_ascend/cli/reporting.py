"""What `check`, `bench` and `tune` share: reaching a server, and showing a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.columns import width_of
from omni_ascend.cli.options import server_options, together
from omni_ascend.cli.output import note, print_json, say, warn
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.support.printable import printable
from omni_ascend.translation import translate

if TYPE_CHECKING:
    from omni_ascend.evaluation.reports.view import View
    from omni_ascend.evaluation.target import Target

report_options = together(
    click.option("--json", "as_json", is_flag=True, help="Print the report as one object."),
    click.option(
        "--output",
        type=click.Path(path_type=Path),
        help="Folder for the JSON and the HTML report, or the name of either "
        "[default: reports in the home folder].",
    ),
)
target_options = together(
    server_options,
    click.option(
        "--timeout",
        type=click.FloatRange(0, 86400, min_open=True),
        default=300,
        show_default=True,
        help="Seconds of silence after which a turn has failed.",
    ),
)


def reach(url: str, key: str | None, timeout: float) -> "Target":
    from omni_ascend.client.transports.server import Server
    from omni_ascend.evaluation.target import Target
    from omni_ascend.support.addresses import base_url

    return Target.reach(Server(base_url(url), key, timeout))


def prepare_report(settings: Settings, output: Path | None, kind: str) -> Path:
    from omni_ascend.evaluation.reports.storage import report_path

    if not output:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return report_path(output or settings.home / "reports", kind)


def announce(step: str) -> None:
    note(phrase("Running: {step}", step=printable(step)))


def publish(path: Path, report: dict[str, Any], view: "View", as_json: bool) -> None:
    """Exits with 1 if the report has failed."""
    from omni_ascend.evaluation.reports.storage import save_report

    if as_json:
        print_json(report)
    else:
        _print_view(view)
    for warning in view.warnings:
        warn(warning)
    note(
        phrase(
            "Saved {json_path} and {report_path}",
            json_path=path,
            report_path=save_report(path, report, view),
        )
    )
    if not view.passed:
        raise click.exceptions.Exit(1)


def print_table(rows: Sequence[Sequence[str]], *, figures_from: int | None = None) -> None:
    """The columns from `figures_from` on are set to the right."""
    columns = []
    for at, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(printable, column))
        widths = list(map(width_of, cells))
        widest, is_right = max(widths), figures_from is not None and at >= figures_from
        gaps = [" " * (widest - width) for width in widths]
        pairs = zip(gaps, cells, strict=True) if is_right else zip(cells, gaps, strict=True)
        columns.append(map("".join, pairs))
    click.echo(
        "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True)), nl=False
    )


def _translated(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[list[str]]:
    table = [list(map(translate, header))]
    for row in rows:
        cells = zip(header, row, strict=True)  # users name their own cases
        table.append([cell if title == "case" else translate(cell) for title, cell in cells])
    return table


def _print_view(view: "View") -> None:
    from omni_ascend.evaluation.reports.view import SIMULATED

    if view.simulated:
        say(SIMULATED + "\n")
    for section in view.sections:
        if section.rows and not section.page_only:
            print_table(_translated(section.header, section.rows))
            say(phrase("{note}\n", note=section.note) if section.note else "")
    if view.verdict:
        say(printable(view.verdict))

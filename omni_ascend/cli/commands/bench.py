import re
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.reporting import (
    announce,
    prepare_report,
    publish,
    reach,
    report_options,
    target_options,
)
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings

_PARTS = ("text", "throughput", "speech", "duplex")
_MOST_CLIENTS = 256


def _levels(_: click.Context, __: click.Parameter, written: str | None) -> list[int]:
    words = re.split(r"[\s,，]+", written.strip(", ")) if written else []
    if not all(word.isdecimal() and 0 < int(word) <= _MOST_CLIENTS for word in words):
        raise click.BadParameter(
            phrase(
                "Give numbers from 1 to {most_clients}, such as 1,2,4.", most_clients=_MOST_CLIENTS
            )
        )
    return [int(word) for word in words]


@click.command("bench")
@click.option(
    "--skip",
    type=click.Choice(_PARTS, case_sensitive=False),
    multiple=True,
    help="Leave a part out. Duplex makes an engine load the model twice.",
)
@click.option(
    "--repeats", type=click.IntRange(1), default=10, show_default=True, help="Turns of each part."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    default=30,
    show_default=True,
    help="A part starts no further turn after this long.",
)
@click.option(
    "--concurrency",
    metavar="N,N...",
    callback=_levels,
    help="Clients at once [default: 1,2,4 and on to twice the engines; for a text engine 1,4,8].",
)
@click.option(
    "--compare",
    is_flag=True,
    help="Set two saved RUNS side by side, or one saved run beside a new one.",
)
@click.argument("runs", nargs=-1, type=click.Path(path_type=Path))
@report_options
@target_options
def command(
    skip: tuple[str, ...],
    repeats: int,
    seconds: float,
    concurrency: list[int],
    compare: bool,
    runs: tuple[Path, ...],
    as_json: bool,
    output: Path | None,
    timeout: float,
    **flags: Any,
) -> None:
    """Measure a running server's latency and throughput."""
    if len(runs) not in ((1, 2) if compare else (0,)):
        raise click.UsageError("Saved runs go with --compare, which takes one or two.")
    if not (parts := [part for part in _PARTS if part not in skip]):
        raise click.UsageError("--skip leaves nothing to measure.")
    from omni_ascend.evaluation.bench.run import Method, bench
    from omni_ascend.evaluation.reports import bench_view
    from omni_ascend.evaluation.reports.storage import read_bench, save_report, stamped
    from omni_ascend.settings.location import locate

    settings = load_settings(flags)
    reports = [read_bench(run) for run in runs]
    path = prepare_report(settings, output, "comparison" if compare else "bench")
    if len(reports) < 2:
        target = reach(*locate(settings), timeout)
        report = stamped(
            "bench", bench(target, Method(parts, repeats, seconds, concurrency), announce)
        )
        view = bench_view.bench_view(report)
        if not compare:
            publish(path, report, view, as_json)
            return
        save_report(prepare_report(settings, path.parent, "bench"), report, view)
        reports.append(report)
    report = stamped("comparison", bench_view.compare(*reports))
    publish(path, report, bench_view.comparison_view(report), as_json)

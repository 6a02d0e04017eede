import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import engine_flags_argument, setting_options, simulate_option
from omni_ascend.cli.output import print_json
from omni_ascend.cli.reporting import (
    announce,
    prepare_report,
    print_table,
    publish,
    report_options,
)
from omni_ascend.cli.signals import signals_interrupt
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings

_TUNABLE = (
    "flash_attention",
    "threads",
    "numa_pinning",
    "vocoder_device",
    "vocoder_threads",
    "operator_fusion",
    "weight_layout",
    "text_flash_attention",
    "text_slots",
    "second_engine",
)
_SETTINGS = (
    "engine model_dir variant lock toolkit devices context threads allow_cpu_fallback "
    "text_engine no_text_engine text_slots"
)


@click.command("tune", short_help="Find faster settings for this machine.")
@click.option(
    "--budget",
    type=click.FloatRange(1, 86400),
    default=900,
    show_default=True,
    help="Seconds to spend at most.",
)
@click.option(
    "--only",
    type=click.Choice(_TUNABLE, case_sensitive=False),
    multiple=True,
    help="Try this setting alone.",
)
@click.option("--dry-run", is_flag=True, help="List the trials, and start nothing.")
@simulate_option
@report_options
@setting_options(*_SETTINGS.split())
@engine_flags_argument
@signals_interrupt()
def command(
    budget: float,
    only: tuple[str, ...],
    dry_run: bool,
    simulate: bool,
    as_json: bool,
    output: Path | None,
    engine_flags: tuple[str, ...],
    **flags: Any,
) -> None:
    """Find faster settings for this machine, and save them for serve."""
    from dataclasses import asdict

    from omni_ascend.cli.trial_servers import TrialServers
    from omni_ascend.evaluation.reports.storage import stamped
    from omni_ascend.evaluation.reports.tune_view import tune_view
    from omni_ascend.evaluation.tune.run import has_settled, tune_both_kinds
    from omni_ascend.evaluation.tune.second_engine import measure_second_engine
    from omni_ascend.evaluation.tune.trials import TEXT_SETTINGS, plan_trials
    from omni_ascend.service.tuning import find_tuning, protect_newer_tuning, save_tuning

    settings = load_settings(flags)
    servers = TrialServers(settings, engine_flags, simulate=simulate)
    trials, skipped = plan_trials(servers.machine)
    trials = [trial for trial in trials if not only or trial.setting in only]
    if not servers.machine.has_text_engine:
        skipped = {
            name: "There is no text engine." for name in only if name in TEXT_SETTINGS
        } | skipped
    tries_second = not only or "second_engine" in only
    plan = {"key": asdict(servers.key), "skipped": skipped}
    if dry_run:
        listed = [{"setting": trial.setting, "value": trial.value} for trial in trials]
        listed += [{"setting": "second_engine", "value": 2}] if tries_second else []
        if as_json:
            print_json(stamped("tune plan", {"trials": listed, **plan}))
        else:
            rows = [
                [str(each["setting"]), phrase("Would try {value}.", value=each["value"])]
                for each in listed
            ]
            print_table(
                [
                    *rows,
                    *([name, phrase("Skipped. {why}", why=why)] for name, why in skipped.items()),
                ]
            )
        return

    protect_newer_tuning(settings.home)
    path = prepare_report(settings, output, "tune")
    deadline = time.monotonic() + budget
    earlier = find_tuning(settings.home, servers.key, {}).applied
    with_text = partial(servers.start, with_text_engine=True)
    results = tune_both_kinds(servers.start, with_text, trials, earlier, budget, announce)
    if tries_second and (left := deadline - time.monotonic()) > 0:
        try:
            with servers.start(results["settings"], left, engines=2) as server:
                results["second_engine"] = measure_second_engine(server, announce)
        except OmniError as error:
            skipped["second_engine"] = error.cause
    elif tries_second:
        skipped["second_engine"] = "No time was left. Raise --budget, or use --only."
    saved = None
    if has_settled(results["trials"]):
        saved = save_tuning(settings.home, servers.key, results["settings"])
    results["simulated"] |= simulate
    report = stamped("tune", {**results, **plan, "saved": saved and str(saved)})
    publish(path, report, tune_view(report), as_json)

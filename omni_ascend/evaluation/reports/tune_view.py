"""How the results of `tune` are shown."""

from statistics import median

from omni_ascend.evaluation.reports.view import Bar, Chart, Section, View, environments
from omni_ascend.protocol.wire import Json


def tune_view(report: Json) -> View:
    rows, charts = [], []
    for trial in report["trials"]:
        label = f"{trial['setting']}={trial['value']}"
        rows.append([label, trial["verdict"], trial["detail"]])
        sides = {"without": trial["baseline_seconds"], "with": trial["candidate_seconds"]}
        if all(sides.values()):
            bars = [Bar(side, median(times), mark=max(times)) for side, times in sides.items()]
            charts.append(Chart(f"{label}: seconds, median and slowest", bars))
    rows += [[setting, "skipped", reason] for setting, reason in report["skipped"].items()]
    sections = [Section("Trials", ["setting", "result", "detail"], rows, charts)]
    if report["server"]:
        sections.append(environments({"default": report["server"]}))
    kept = ", ".join(f"{name}={value}" for name, value in report["settings"].items())
    verdict = f"Saved for serve: {kept or 'the defaults'}." if report["saved"] else "Nothing saved."
    return View("tune", report["simulated"], sections, verdict, warnings=report["warnings"])

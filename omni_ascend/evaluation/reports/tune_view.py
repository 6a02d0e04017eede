"""How the results of `tune` are shown."""

from statistics import median

from omni_ascend.evaluation.reports.view import Bar, Chart, Section, View, environments
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json


def tune_view(report: Json) -> View:
    rows, charts = [], []
    for trial in report["trials"]:
        label = phrase("{setting}={value}", setting=trial["setting"], value=trial["value"])
        rows.append([label, trial["verdict"], trial["detail"]])
        sides = {"without": trial["baseline_seconds"], "with": trial["candidate_seconds"]}
        if all(sides.values()):
            bars = [Bar(side, median(times), mark=max(times)) for side, times in sides.items()]
            charts.append(
                Chart(
                    phrase("{label}: seconds", label=label), bars, {"": "median", "mark": "slowest"}
                )
            )
    if second := report.get("second_engine"):
        rows += _second_engine_rows(second)
    rows += [[setting, "skipped", reason] for setting, reason in report["skipped"].items()]
    sections = [Section("Trials", ["setting", "result", "detail"], rows, charts)]
    if report["server"]:
        sections.append(environments({"default": report["server"]}))
    kept = ", ".join(f"{name}={value}" for name, value in report["settings"].items())
    verdict = (
        phrase("Saved for serve: {kept}.", kept=kept or "the defaults")
        if report["saved"]
        else "Nothing saved."
    )
    return View("tune", report["simulated"], sections, verdict, warnings=report["warnings"])


def _second_engine_rows(result: Json) -> list[list[str]]:
    speed, step = result["tokens_per_second"], result["slowest_call_step"]
    pays = phrase(
        "{two} tokens a second from two, {one} from one.", two=speed["two"], one=speed["one"]
    )
    if result["pays"]:
        pays += " Serve with --engines-per-device 2."
    call = phrase(
        "Its slowest second took {beside_chat} s, and {alone} s alone.",
        beside_chat=step["beside_chat"],
        alone=step["alone"],
    )
    return [
        ["second_engine", "pays" if result["pays"] else "does not pay", pays],
        ["a call beside it", "keeps up" if result["call_keeps_up"] else "falls behind", call],
    ]

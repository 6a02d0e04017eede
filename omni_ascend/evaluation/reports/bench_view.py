"""How the results of `bench` are shown, alone or beside another run's."""

from omni_ascend.evaluation.reports.view import Bar, Chart, Section, View, environments, number
from omni_ascend.host.npu.chips import SUPPORTED_FAMILIES, family_of
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json

_LABELS = {
    "queue_wait_ms": "Connect and queue, ms",
    "first_text_ms": "First text, ms",
    "tokens_per_second": "Tokens a second",
    "first_audio_ms": "First audio, ms",
    "real_time_factor": "Real-time factor",
    "duplex_step_ms": "Duplex step, ms",
    "duplex_speaking_step_ms": "Duplex step with speech, ms",
    "switch_to_duplex_s": "Switch to duplex, s",
    "switch_back_s": "Switch back, s",
}
_METHOD = (
    "Wall-clock time at the client, without warm-up or queue wait. First text includes ten tokens."
)
_PUBLISHED = Section(
    "Other people's figures on Ascend",
    ["figure", "hardware", "source"],
    [
        ["About 50 tokens a second", "910C", "MiniCPM-o 4.5 昇腾 910C 部署上手指南"],
        ["Real-time factor 1.01", "910C", "gegemeimingzi/MiniCPM-o-Ascend-Optimization-Docs"],
        ["Real-time factor 1.37", "910B3", "gegemeimingzi/MiniCPM-o-Ascend-Optimization-Docs"],
        ["Real-time factor 1.63", "910B4", "hujinnvshi/minicpm-ascend-challenge"],
    ],
    note="Not measured by omni-ascend, and not comparable with the figures above: their real-time "
    "factor sums the engine's own compute times in a video call, without the network and without "
    "each turn's first and last frame.",
    page_only=True,
)


def bench_view(report: Json) -> View:
    sections = [_latency(report["measures"]), _throughput(report["throughput"])]
    if levels := report.get("text_engine"):
        sections.append(_text_engine(levels))
    sections.append(environments({"server": report["server"]}))
    chip = report["server"]["environment"].get("chip")
    if not report["simulated"] and (not chip or family_of(chip) in SUPPORTED_FAMILIES):
        sections.append(_PUBLISHED)
    verdict = " ".join(phrase("Failed in {error}", error=error) for error in report["errors"])
    verdict = verdict or "Passed: every measure ran without an error."
    return View(
        "bench", report["simulated"], sections, verdict, report["passed"], report["warnings"]
    )


def compare(first: Json, second: Json) -> Json:
    """A simulated run and a real one get no ratios."""
    ours, theirs = _figures(first), _figures(second)
    alike = first["simulated"] == second["simulated"]
    warnings = [] if alike else ["Only one run is simulated, so the two cannot be compared."]
    for name, run in (("A", first), ("B", second)):
        warnings += [
            phrase("Run {name} failed in {error}", name=name, error=error)
            for error in run["errors"]
        ]
    figures = {}
    for name in ours | theirs:
        a, b = ours.get(name), theirs.get(name)
        ratio = round(b / a, 6) if alike and a and b is not None else None
        figures[name] = {"a": a, "b": b, "ratio": ratio}
    return {
        "simulated": first["simulated"] or second["simulated"],
        "passed": not (first["errors"] or second["errors"]),
        "warnings": warnings,
        "figures": figures,
        "runs": [first, second],
    }


def comparison_view(report: Json) -> View:
    rows, charts = [], []
    for name, figure in report["figures"].items():
        label = _LABELS.get(name, name.replace("_", " ").capitalize())
        values = (figure[key] for key in ("a", "b", "ratio"))
        rows.append([label, *("-" if value is None else number(value) for value in values)])
        if figure["ratio"] is not None:
            charts.append(Chart(label, [Bar("A", figure["a"], "other"), Bar("B", figure["b"])]))
    servers = {
        f"{name}, {run['created']}": run["server"]
        for name, run in zip("AB", report["runs"], strict=True)
    }
    sections = [
        Section("Medians", ["measure", "A", "B", "B / A"], rows, charts, _METHOD),
        environments(servers),
    ]
    return View(
        "bench: two runs", report["simulated"], sections, "", report["passed"], report["warnings"]
    )


def _figures(report: Json) -> dict[str, float]:
    figures = {name: float(measure["median"]) for name, measure in report["measures"].items()}
    for level in report["throughput"]:
        figures[f"tokens_a_second_with_{level['clients']}_at_once"] = float(
            level["tokens_per_second"]
        )
    for level in report.get("text_engine", ()):
        at_once = f"{level['clients']}_at_once"
        figures[f"text_engine_tokens_a_second_with_{at_once}"] = float(level["tokens_per_second"])
        if factor := level.get("call_real_time_factor"):
            figures[f"call_real_time_factor_beside_{at_once}"] = float(factor["median"])
    return figures


def _latency(measures: Json) -> Section:
    rows = [
        [_LABELS[name], number(each["median"]), number(each["p95"]), str(len(each["samples"]))]
        for name, each in measures.items()
    ]
    bars = [
        Bar(_LABELS[name].removesuffix(", ms"), each["median"], mark=each["p95"])
        for name, each in measures.items()
        if name.endswith("_ms")
    ]
    charts = [Chart("Milliseconds", bars, {"": "median", "mark": "p95"})] if bars else []
    note = f"{_METHOD} 95% of samples are at least as fast as p95."
    return Section("One client", ["measure", "median", "p95", "samples"], rows, charts, note)


def _throughput(levels: list[Json]) -> Section:
    waits = ("queue_wait_ms", "first_text_ms")
    rows, rates, queues = [], [], []
    for level in levels:
        spreads = (_spread(level[key]) for key in waits)
        clients, rate, queue = level["clients"], level["tokens_per_second"], level["queue_wait_ms"]
        rows.append([str(clients), str(level["turns"]), number(rate), *spreads])
        rates.append(Bar(phrase("{clients} at once", clients=clients), rate))
        queues.append(
            Bar(
                phrase("{clients} at once", clients=clients), queue["median"], "other", queue["p95"]
            )
        )
    return Section(
        "Throughput",
        ["clients", "turns", "tokens a second", "queue wait, ms", "first text, ms"],
        rows,
        [
            Chart("Tokens a second, all clients", rates),
            Chart("Queue wait, ms", queues, {"other": "median", "mark": "p95"}),
        ],
        "Waits are median / p95.",
    )


def _text_engine(levels: list[Json]) -> Section:
    plain = _throughput(levels)
    factors = (_spread(level.get("call_real_time_factor")) for level in levels)
    return Section(
        "Throughput of the text engine",
        [*plain.header, "a call's real-time factor"],
        [[*row, factor] for row, factor in zip(plain.rows, factors, strict=True)],
        plain.charts,
        "Median / p95. A call beside this load keeps up if its factor is below 1. First text is "
        "one token here. All other figures are the omni engine's.",
    )


def _spread(summary: Json | None) -> str:
    return f"{number(summary['median'])} / {number(summary['p95'])}" if summary else "-"

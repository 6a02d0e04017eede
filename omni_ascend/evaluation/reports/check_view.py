"""How the results of `check` are shown."""

from collections import Counter

from omni_ascend.evaluation.reports.view import Bar, Chart, Section, View, environments
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json

_MOST_BARS = 40


def check_view(report: Json) -> View:
    cases, compared = list(map(_named_by_kind, report["cases"])), "reference" in report
    servers = {"server": report["server"]}
    texts = {"answer": "answer", "expected": "expected"}
    if compared:
        servers["reference"] = report["reference"]
        texts = {"answer": "answer", "reference_answer": "reference"}
    answers = [[case["name"], *(str(case.get(key) or "") for key in texts)] for case in cases]
    sections = [
        _agreement(cases, report["pass_mark"]) if compared else _known_answers(cases),
        *_kinds(report.get("kinds", [])),
        *_tools_and_json("Tools and JSON", report.get("tools_and_json", [])),
        *_tools_and_json(
            "Tools and JSON on the text engine", report.get("text_tools_and_json", [])
        ),
        Section("Answers", ["case", *texts.values()], answers, page_only=True),
        environments(servers),
    ]
    counts = Counter(case["status"] for case in cases)
    tally = ", ".join(f"{counts[status]} {status}" for status in sorted(counts))
    kinds = ", ".join(dict.fromkeys(case["damage"] for case in cases if case["damage"]))
    verdict = (
        phrase("Passed ({tally}).", tally=tally)
        if report["passed"]
        else phrase("Failed ({tally}): {kinds}.", tally=tally, kinds=kinds)
    )
    return View(
        "check", report["simulated"], sections, verdict, report["passed"], report["warnings"]
    )


def _known_answers(cases: list[Json]) -> Section:
    rows = [[case["name"], _result(case), case["detail"]] for case in cases]
    charts = _chart("Seconds to answer", cases, "seconds", 1)
    return Section("Known answers", ["case", "result", "detail"], rows, charts)


def _named_by_kind(case: Json) -> Json:
    if case.get("engine") != "text":
        return case
    return case | {"name": phrase("text engine: {step}", step=case["name"])}


def _kinds(compared: list[Json]) -> list[Section]:
    rows = [
        [each["name"], "alike" if each["alike"] else "differs", each["omni"], each["text"]]
        for each in compared
    ]
    note = phrase(
        "{alike} of {count} answers are alike. A difference does not fail the check, and can be "
        "chance unless the server runs with `-- --temp 0`.",
        alike=sum(each["alike"] for each in compared),
        count=len(compared),
    )
    header = ["case", "result", "omni engine", "text engine"]
    return [Section("The two kinds of engine", header, rows, [], note)] if rows else []


def _tools_and_json(title: str, cases: list[Json]) -> list[Section]:
    if not cases:
        return []
    columns = ["kind", "name", "status", "detail"]
    asked = Counter(case["kind"] for case in cases if case["status"] != "skipped")
    right = Counter(case["kind"] for case in cases if case["status"] == "right")
    rates = ", ".join(
        phrase("{kind} {right} of {count}", kind=kind, right=right[kind], count=count)
        for kind, count in asked.items()
    )
    note = phrase(
        "Right: {rates}. A miss here does not fail the check.", rates=rates or "not measured"
    )
    rows = [[case[column] for column in columns] for case in cases]
    return [Section(title, ["kind", "case", "result", "detail"], rows, [], note)]


def _agreement(cases: list[Json], pass_mark: float) -> Section:
    def rate(case: Json, name: str) -> str:
        return f"{case[name]:.1%}" if name in case else "-"

    rows = [
        [case["name"], _result(case), rate(case, "cer"), rate(case, "wer"), _difference(case)]
        for case in cases
    ]
    return Section(
        "Agreement with the reference",
        ["case", "result", "CER", "WER", "first difference"],
        rows,
        _chart("Character error rate, %", cases, "cer", 100, mark=100 * pass_mark),
        phrase(
            "A case passes with a character error rate (CER) of at most {pass_mark:.0%}. Case, "
            "punctuation and spaces do not count.",
            pass_mark=pass_mark,
        ),
    )


def _difference(case: Json) -> str:
    if not case["detail"] and (first := case.get("first_difference")):
        return phrase(
            "{answer!r}; the reference has {reference!r}.",
            answer=first["answer"],
            reference=first["reference"],
        )
    return str(case["detail"])


def _result(case: Json) -> str:
    return f"FAILED: {case['damage']}" if case["damage"] else str(case["status"])


def _chart(
    title: str, cases: list[Json], key: str, scale: float, mark: float | None = None
) -> list[Chart]:
    shown = [case for case in cases if key in case and case["status"] != "skipped"]
    if len(shown) > _MOST_BARS:
        shown = sorted(shown, key=lambda case: -case[key])[:_MOST_BARS]
        title += phrase(" (the {most_bars} highest)", most_bars=_MOST_BARS)
    bars = [
        Bar(case["name"], scale * case[key], "bad" if case["damage"] else "good", mark)
        for case in shown
    ]
    legend = {"good": "passed", "bad": "failed"}
    if mark is not None:
        legend["mark"] = "pass mark"
    return [Chart(title, bars, legend)] if bars else []

"""The pages of `check` and `bench`, here because they need the browser."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from omni_ascend.evaluation.reports.bench_view import bench_view
from omni_ascend.evaluation.reports.check_view import check_view
from omni_ascend.evaluation.reports.storage import save_report

REPORTS = Path(__file__).parents[2] / "released/version_1/reports"
LONG_NAME = "一个很长的中文用例名称，图表里也必须完整显示" + "_and_a_long_word" * 3
_CUT_OFF = "all => all.filter((each) => each.scrollWidth > each.clientWidth + 1).length"


@pytest.mark.parametrize(
    ("kind", "view", "label", "legend"),
    [("check", check_view, LONG_NAME, "failed"), ("bench", bench_view, "First text", "p95")],
    ids=["check", "bench"],
)
def test_a_report_fits_a_phone_with_whole_names_and_a_legend(
    browser, tmp_path, kind, view, label, legend
):
    report = json.loads((REPORTS / f"{kind}.json").read_text("utf-8"))
    for case in report.get("cases", [])[:1]:
        case["name"] = LONG_NAME
    saved = save_report(tmp_path / "report.json", report, view(report))
    with browser.new_context(viewport={"width": 320, "height": 568}) as context:
        page = context.new_page()
        page.goto(saved.as_uri())
        expect(page.locator(".bar").get_by_text(label, exact=True)).to_be_visible()
        expect(page.locator(".legend").first).to_contain_text(legend)
        assert page.locator("html, td, .bar span").evaluate_all(_CUT_OFF) == 0


def test_bench_names_both_numbers_of_a_bar_and_has_a_verdict(browser, tmp_path):
    report = json.loads((REPORTS / "bench.json").read_text("utf-8"))
    report["measures"]["first_text_ms"] |= {"median": 120, "p95": 480}
    saved = save_report(tmp_path / "report.json", report, bench_view(report))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(saved.as_uri())
        expect(page.locator(".bar", has_text="First text")).to_contain_text("median 120p95 480")
        expect(page.locator(".box.good")).to_contain_text("Passed")

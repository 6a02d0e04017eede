import json

import pytest

from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.bench.run import Method, bench, summary
from omni_ascend.evaluation.reports.bench_view import bench_view, compare
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.timing import Timed
from tests.evaluation.rules import BREAD
from tests.support.engines import simulator_kind, start_bare_engine
from tests.support.environment import run_cli

MEASURES = {
    "queue_wait_ms",
    "first_text_ms",
    "tokens_per_second",
    "first_audio_ms",
    "real_time_factor",
    "duplex_step_ms",
    "duplex_speaking_step_ms",
    "switch_to_duplex_s",
    "switch_back_s",
}


@pytest.fixture(scope="module")
def saved(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "run.json"
    server.script({"when": "bread", "say": BREAD, "tokens_per_second": 1000})
    result = server.cli("bench", "--repeats", "2", "--seconds", "600", "--output", path)
    assert result.returncode == 0, result.stdout + result.stderr
    return path


def test_the_pace_leaves_out_the_first_and_the_last_batch():
    assert Timed(text_times=[5.0, 5.25, 5.5, 5.51]).tokens_per_second == 40
    assert Timed(text_times=[5.0, 5.25]).tokens_per_second is None


def test_p95_of_a_rate_is_its_slow_end(saved):
    rate = json.loads(saved.read_text())["measures"]["tokens_per_second"]
    assert rate["p95"] <= rate["median"]
    assert summary(range(101), is_rate=True)["p95"] == 5


def test_a_summary_has_the_median_and_p95():
    figures = summary([None, *range(101)], 2)
    assert (figures["median"], figures["p95"], len(figures["samples"])) == (100, 190, 101)


def test_everything_is_measured_and_the_engine_is_left_taking_turns(saved, server):
    report = json.loads(saved.read_text())
    assert report["measures"].keys() == MEASURES
    assert len(report["measures"]["first_text_ms"]["samples"]) == 2
    assert len(report["measures"]["duplex_step_ms"]["samples"]) == 6
    levels = [(level["clients"], level["turns"]) for level in report["throughput"]]
    assert levels == [(1, 2), (2, 4), (4, 8)]
    asked = sum("bread" in entry["heard"] for entry in server.journal())
    assert asked == 1 + 2 + 14, "one more turn than is counted warms it up"
    assert server.engines("mode") == ["turn_based"]


def test_published_figures_stand_only_beside_a_run_that_may_be_on_ascend(saved):
    report = json.loads(saved.read_text())
    page = saved.with_suffix(".html").read_text()
    assert page.index("Simulator: no model ran") < page.index("<h1>")
    report["server"]["environment"]["chip"] = "Ascend910"
    for simulated in (True, False):
        titles = [each.title for each in bench_view(report | {"simulated": simulated}).sections]
        assert ("Other people's figures on Ascend" in titles) != simulated


def test_two_saved_runs_are_compared_without_a_server(saved, tmp_path):
    slower = json.loads(saved.read_text())
    slower["measures"]["first_text_ms"]["median"] *= 2
    del slower["measures"]["real_time_factor"]
    (tmp_path / "b.json").write_text(json.dumps(slower))
    result = run_cli("bench", "--compare", saved, tmp_path / "b.json", "--json")
    figures = json.loads(result.stdout)["figures"]
    assert (figures["first_text_ms"]["ratio"], figures["real_time_factor"]["b"]) == (2, None)
    mixed = compare(slower, slower | {"simulated": False})
    assert {figure["ratio"] for figure in mixed["figures"].values()} == {None}


def test_a_file_that_is_no_bench_report_is_named(saved, tmp_path):
    (tmp_path / "other.json").write_text('{"version": 1, "measures": []}')
    result = run_cli("bench", "--compare", saved, tmp_path / "other.json")
    assert result.returncode == 1
    assert "other.json is not a whole report of bench" in result.stderr


def test_empty_answers_fail_and_give_no_figures(saved, served, target):
    served.script({"say": ""})
    report = bench(target, Method(["text"], 1, 1), lambda _: None)
    assert (report["passed"], report["measures"]) == (False, {})


def test_a_bare_engine_is_measured_too(tmp_path, monkeypatch):
    env = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": 1000, "OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 0.1}
    # With the engine's scratch folder in sight, the client sees where speech ends.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    with start_bare_engine(simulator_kind(tmp_path), tmp_path, env=env) as engine:
        method = Method(["text", "throughput", "speech", "duplex"], 1, 1)
        report = bench(Target.reach(Server(engine.url)), method, lambda _: None)
    assert (report["errors"], report["simulated"]) == ([], True)
    assert report["measures"].keys() == MEASURES
    assert [level["clients"] for level in report["throughput"]] == [1]


def test_a_server_without_calls_passes_and_is_told_what_was_left_out(served):
    target = Target.reach(Server(served.url))
    target.status["calls"] = False
    report = bench(target, Method(["duplex"], 1, 1), lambda _: None)
    assert (report["passed"], report["measures"]) == (True, {})
    assert report["warnings"] == ["Full duplex was not measured. The server runs with --no-calls."]

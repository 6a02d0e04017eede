"""`check`, `bench` and `tune` with a real llama-server beside the simulator."""

import json
import os
import shutil
import signal
from dataclasses import replace

import pytest

from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.bench import duplex_steps
from omni_ascend.evaluation.bench.run import Method, bench
from omni_ascend.evaluation.check import probes
from omni_ascend.evaluation.check.run import attempt, check, check_against
from omni_ascend.evaluation.reports.bench_view import bench_view, compare
from omni_ascend.evaluation.reports.check_view import check_view
from omni_ascend.evaluation.target import Target
from omni_ascend.speech.expectations import Expectation
from tests.evaluation.rules import RIGHT
from tests.support.engines import make_stand_in
from tests.support.environment import run_cli
from tests.support.serving import QUICK, start_serve
from tests.support.text_engine import both_kinds, needs_llama_server, slots_of
from tests.support.visitors import SENTENCE

pytestmark = needs_llama_server


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = make_stand_in(tmp_path_factory.mktemp("stand-in"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    home = tmp_path_factory.mktemp("both")
    with start_serve(home, *both_kinds(home, models)) as served:
        yield served


@pytest.fixture
def target(served):
    served.script(*RIGHT)
    served.wait_for("ready")
    return Target.reach(Server(served.url))


def quiet(_):
    pass


def test_a_turn_can_ask_for_the_omni_engine_and_the_log_and_metrics_tell(served, target):
    def ask(name, **fields):
        body = {"messages": [{"role": "user", "content": "Hi"}], **fields}
        reply = served.post("/v1/chat/completions", body, headers={"X-Request-Id": name})
        return reply.headers.get("X-Omni-Ascend-Ignored")

    assert [ask("a", engine="omni"), ask("b"), ask("c", engine="davinci")] == [None, None, "engine"]
    metrics = served.get("/metrics").text
    lines = map(json.loads, (served.home / "logs/requests.jsonl").read_text().splitlines())
    assert [line["text_turns"] for line in lines if line["id"] in ("a", "b", "c")] == [0, 1, 1]
    counter = 'omni_ascend_turns_total{key="",kind="%s",route="/v1/chat/completions"} %s'
    assert counter % ("omni", 1) in metrics and counter % ("text", 2) in metrics


def test_slots_count_as_engines_only_for_written_jobs(target):
    transport = transport_of(target.server)
    counts = (target.engines, transport.count_engines(), transport.count_engines(with_slots=True))
    assert counts == (1, 1, 3)


def test_check_fails_on_the_text_engines_wrong_answers_alone(target):
    report = check(target, None, 0, quiet)
    failed = [(c.get("engine"), c["name"]) for c in report["cases"] if c["status"] == "failed"]
    written = ["english", "chinese", "recall", "long-prompt", "table"]
    assert failed == [("text", name) for name in written]
    assert [(each["name"], each["alike"]) for each in report["kinds"]] == [
        (name, False) for name in written
    ]
    rows = {row[0]: row for section in check_view(report).sections[:2] for row in section.rows}
    assert rows["english"] == ["english", "differs", "Paris.", SENTENCE]
    assert rows["text engine: speed"][1] == "passed"


@pytest.mark.parametrize(("said", "alike"), [(SENTENCE, True), ("Hello there.", False)])
def test_two_right_answers_pass_whether_or_not_they_are_alike(served, target, said, alike):
    served.script({"say": said})
    case = probes.Case("greeting", probes.question("Hi", max_tokens=128), Expectation(("Hello",)))
    report = check(target, [case], None, quiet)
    assert report["passed"] and [each["alike"] for each in report["kinds"]] == [alike]
    compared = check_against(target, target, [case], quiet)["cases"]
    assert [each["reference_answer"] for each in compared] == [said, SENTENCE]


def test_bench_keeps_the_kinds_apart_and_holds_a_call_under_load(served, target, monkeypatch):
    monkeypatch.setattr(duplex_steps, "_chunks", lambda: [duplex_steps.SILENCE] * 2)
    before = sum("bread" in entry["heard"] for entry in served.journal())
    report = bench(target, Method(("throughput", "duplex"), 1, 600), quiet)
    assert report["errors"] == []
    assert [level["clients"] for level in report["throughput"]] == [1, 2, 4]
    assert sum("bread" in entry["heard"] for entry in served.journal()) == before + 7
    assert [level["turns"] for level in report["text_engine"]] == [1, 4, 8]
    assert all(level["call_real_time_factor"]["median"] > 0 for level in report["text_engine"])
    assert "switch_back_s" in report["measures"]
    assert [row[0] for row in bench_view(report).sections[2].rows] == ["1", "4", "8"]
    assert (
        compare(report, report)["figures"]["call_real_time_factor_beside_8_at_once"]["ratio"] == 1
    )


def test_the_omni_engines_answer_never_passes_for_the_text_engines(served, target):
    os.kill(slots_of(served)[0]["pid"], signal.SIGKILL)
    tried = attempt(replace(target, kind="text"), probes.known_answers()[0].turn)
    assert tried.fault.kind == "crash"


def test_tune_tries_the_slots_and_keeps_what_it_saved_for_the_omni_engine(models, tmp_path, home):
    flags = both_kinds(tmp_path, models)[:-2]

    def tune(*words):
        result = run_cli("tune", *flags, "--json", *words, env=QUICK, timeout=280)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    plan = tune("--dry-run")
    assert {"text_slots", "text_flash_attention"} <= {each["setting"] for each in plan["trials"]}
    assert "text_" not in json.dumps(tune("--dry-run", "--no-text-engine"))
    entry = {"key": plan["key"], "settings": {"flash_attention": "off"}}
    home.mkdir(parents=True, exist_ok=True)
    (home / "tuning.json").write_text(json.dumps({"version": 1, "entries": [entry]}))
    report = tune("--only", "text_slots")
    assert report["trials"][0]["verdict"] in ("kept", "not faster"), report["trials"]
    assert report["saved"] and report["settings"]["flash_attention"] == "off"
    assert "n_slots = 8" in (home / "logs/tune/engine-text.log").read_text()

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError
from omni_ascend.evaluation.tune import run as tuning
from omni_ascend.evaluation.tune.run import TrialTimes, tune
from omni_ascend.evaluation.tune.trials import Machine, Trial, plan_trials
from tests.evaluation.rules import RIGHT
from tests.support.environment import run_cli
from tests.support.fake_host import FakeHost, dies
from tests.support.serving import QUICK, start_serve

NPU = Machine(npu=True, speech=True, threads=16, most_threads=24, pinned=True, fixed={})
ATTENTION, THREADS = Trial("flash_attention", "on"), Trial("threads", 8)


@pytest.fixture
def run(served, monkeypatch):
    """Tune with one server, on a clock on which a turn takes `pace(choices)` seconds."""
    starts, attempt = [], tuning.attempt

    def tuned(trials, pace=lambda _: 1, rules=lambda _: [], budget=600):
        @contextmanager
        def start(choices, _):
            starts.append(dict(choices))
            served.script(*rules(choices), *RIGHT)
            yield Server(served.url)

        def paced(target, turn):
            tried = attempt(target, turn)
            tried.timed.total = pace(starts[-1])
            return tried

        monkeypatch.setattr(tuning, "attempt", paced)
        return tune(start, trials, budget, lambda _: None)

    tuned.starts = starts
    return tuned


def test_an_npu_tries_every_setting():
    trials, skipped = plan_trials(NPU)
    assert not skipped
    assert [(trial.setting, trial.value) for trial in trials] == [
        ("flash_attention", "on"),
        ("threads", 8),
        ("threads", 24),
        ("numa_pinning", "off"),
        ("vocoder_device", "cpu"),
        ("vocoder_threads", 16),
        ("operator_fusion", "on"),
        ("weight_layout", "nz"),
    ]


def test_what_cannot_matter_or_is_fixed_is_skipped_with_a_reason():
    trials, skipped = plan_trials(replace(NPU, npu=False, most_threads=12, fixed={"threads": "-t"}))
    assert trials == [Trial("flash_attention", "off")]
    assert (len(skipped), skipped["threads"]) == (6, "You have set it, with -t.")


@pytest.mark.parametrize(
    ("baseline", "candidate", "won"),
    [
        ([10, 10.2, 10.1], [9, 9.1, 9.2], True),
        ([10, 10.2], [5, 5], False),
        ([10, 10, 10], [9.8, 9.8, 9.8], False),
        ([10, 12, 14], [9, 9.5, 9.9], False),
        ([10, 10.2, 10.1], [7, 7, 10], False),
    ],
    ids=["clear", "too few rounds", "tiny", "within the noise", "overlapping"],
)
def test_only_a_gain_beyond_the_noise_wins(baseline, candidate, won):
    assert TrialTimes(baseline, candidate).faster is won


def test_starts_are_interleaved_and_a_kept_setting_joins_the_baseline(run):
    report = run([ATTENTION, THREADS], pace=lambda choices: 0.5 if choices else 1)
    on = {"flash_attention": "on"}
    assert run.starts == [{}, on, on, {}, {}, on, on, on | {"threads": 8}]
    assert [trial["verdict"] for trial in report["trials"]] == ["kept", "not faster"]
    assert (report["settings"], report["warnings"]) == (on, [])


@pytest.mark.parametrize(
    ("trial", "rule", "cause"),
    [
        (ATTENTION, {"when": "password", "say": "lanterns"}, "long-prompt: differs"),
        (Trial("weight_layout", "nz"), {"when": r"What is 98 \+", "say": ""}, "98+36: empty"),
        (Trial("vocoder_device", "cpu", True), {"when": "朗读", "speech": "nan"}, "non-finite"),
    ],
)
def test_a_faster_setting_that_does_harm_is_not_kept(run, trial, rule, cause):
    report = run([trial], lambda choices: 0.1 if choices else 1, lambda c: [rule] * bool(c))
    (result,) = report["trials"]
    assert (result["verdict"], report["settings"]) == ("harmful", {})
    assert cause in result["detail"]


def test_a_broken_default_is_no_yardstick(run):
    with pytest.raises(EngineError, match="empty"):
        run([ATTENTION], rules=lambda _: [{"when": "France", "say": ""}])


def test_a_default_that_does_not_repeat_itself_settles_nothing(run):
    def rules(_):
        return [{"when": "France", "say": "Lyon"}] * (len(run.starts) == 4)

    report = run([ATTENTION], lambda choices: 0.1 if choices else 1, rules)
    assert (report["trials"][0]["verdict"], report["settings"]) == ("inconclusive", {})


def test_nothing_starts_once_the_budget_is_spent(run):
    report = run([ATTENTION, THREADS], budget=0)
    assert ([trial["verdict"] for trial in report["trials"]], run.starts) == (
        ["out of time"] * 2,
        [],
    )


def test_what_tune_saves_reaches_the_engine_that_serve_starts(home, tmp_path):
    host = FakeHost(tmp_path / "host").add_npus(dies())
    slow = {"when": "bread", "started_with": "-fa off", "say": "Bake.", "tokens_per_second": 5}
    (tmp_path / "script").write_text(json.dumps([slow, *RIGHT]))
    env = host.env | QUICK | {"OMNI_SIMULATOR_SCRIPT": str(tmp_path / "script")}
    result = run_cli(
        "tune", "--simulate", "--only", "flash_attention", "--json", env=env, timeout=280
    )
    report = json.loads(result.stdout)
    assert (report["settings"], report["key"]["chip"]) == ({"flash_attention": "on"}, "910B3")
    assert report["server"]["environment"]["temperature"] == 0

    with start_serve(home, env=host.env) as served:
        assert served.status()["environment"]["tuning"] == {"flash_attention": "on"}
        assert "-fa on" in " ".join(served.journal("start")[0]["argv"])
        refused = run_cli("tune", "--simulate", "--devices", "0", env=env)
    assert refused.returncode == 1
    assert "taken by another" in refused.stderr and "omni-ascend stop" in refused.stderr


def test_it_does_not_share_the_cpus_with_a_running_serve(served):
    result = served.cli("tune", "--simulate")
    assert result.returncode == 1
    assert f"pid {served.process.pid}" in result.stderr


def test_a_dry_run_lists_the_trials_and_saves_nothing(home):
    plan = json.loads(run_cli("tune", "--simulate", "--dry-run", "--json").stdout)
    assert plan["trials"][0] == {"setting": "flash_attention", "value": "off"}
    assert "weight_layout" in plan["skipped"]
    assert not (home / "tuning.json").exists()


def test_a_second_engine_is_measured_and_not_saved(home, tmp_path):
    paced = {"when": "bread", "say": "Mix, knead, and then bake.", "tokens_per_second": 100}
    (tmp_path / "script").write_text(json.dumps([paced]))
    env = QUICK | {"OMNI_SIMULATOR_SCRIPT": str(tmp_path / "script")}
    result = run_cli("tune", "--simulate", "--only", "second_engine", "--json", env=env)
    second = json.loads(result.stdout)["second_engine"]
    speed, step = second["tokens_per_second"], second["slowest_call_step"]
    assert min(*speed.values(), *step.values()) > 0
    assert second["call_keeps_up"] == (step["beside_chat"] < 1)
    assert not (home / "tuning.json").exists()

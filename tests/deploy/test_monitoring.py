"""The dies' metrics, and the manual's Prometheus files under promtool."""

import asyncio
import re
import shutil
import subprocess
import threading

import pytest
import yaml

from omni_ascend.gateway.observing import die_metrics
from omni_ascend.host.npu.survey import Survey
from tests.support.environment import REPO, require, run_cli
from tests.support.fake_host import FakeHost, dies
from tests.support.serving import start_serve

ALERTS = "omni-ascend-alerts.yml"
# For each alert: its labels, and each series with its values on a well host and on an ill one.
CASES = {
    "ServerDown": ({"job": "omni-ascend"}, [('up{job="omni-ascend"}', "1x30", "0x30")]),
    "EngineDown": ({}, [('engine_state{state="failed"}', "0x30", "1x30")]),
    "UsersWaitLong": (
        {},
        [
            ('queue_wait_seconds_bucket{le="30.0"}', "0+9x30", "0+1x30"),
            ('queue_wait_seconds_bucket{le="60.0"}', "0+9x30", "0+9x30"),
            ('queue_wait_seconds_bucket{le="+Inf"}', "0+9x30", "0+9x30"),
        ],
    ),
    "ManyRequestsFail": (
        {},
        [
            ('errors_total{reason="timeout"}', "0+1x30", "0+5x30"),
            ("requests_total", "0+9x30", "0+9x30"),
        ],
    ),
    "DieMemoryFull": (
        {},
        [
            ("die_memory_used_bytes", "80x30", "99x30"),
            ("die_memory_total_bytes", "100x30", "100x30"),
        ],
    ),
    "DieUnhealthy": ({}, [("die_healthy", "1x30", "0x30")]),
}


@pytest.fixture
def files(tmp_path):
    manual = (REPO / "docs/deployment.md").read_text()
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


def promtool(folder, *words):
    program = require(shutil.which("promtool"), "prometheus")
    result = subprocess.run([program, *words], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_config_is_valid_and_each_alert_fires_only_when_it_should(files):
    (files / "omni-ascend.key").write_text("key\n")
    promtool(files, "check", "config", "prometheus.yml")
    rules = yaml.safe_load((files / ALERTS).read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == list(CASES)
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": re.sub("^(?!up)", "omni_ascend_", name), "values": values[ill]}
                for name, *values in series
            ],
            "alert_rule_test": [
                {
                    "eval_time": "25m",
                    "alertname": alert,
                    "exp_alerts": [{"exp_labels": labels}] * ill,
                }
            ],
        }
        for alert, (labels, series) in CASES.items()
        for ill in (0, 1)
    ]
    (files / "cases.yml").write_text(yaml.safe_dump({"rule_files": [ALERTS], "tests": tests}))
    promtool(files, "test", "rules", "cases.yml")


def test_a_server_gives_each_dies_memory_and_all_that_the_alerts_read(files, home):
    listed = dies("910B4", 2)
    listed[1].used_mb, listed[1].total_mb, listed[1].health = 30000, 32768, "Alarm"
    host = FakeHost(files / "host").add_npus(listed)
    key = run_cli("keys", "add", "prometheus", "--read-only").stdout.strip()
    with start_serve(home, "--engines-per-device", "1", env=host.env) as served:
        assert served.post("/v1/chat/completions", {}).status_code == 401
        text = served.get("/metrics", headers={"Authorization": f"Bearer {key}"}).text
    values = dict(re.findall(r"^omni_ascend_(\S+) (\S+)$", text, re.MULTILINE))
    assert {name: float(value) for name, value in values.items() if name.startswith("die_")} == {
        'die_memory_used_bytes{die="0"}': 3100 * 2**20,
        'die_memory_used_bytes{die="1"}': 30000 * 2**20,
        'die_memory_total_bytes{die="0"}': 2**36,
        'die_memory_total_bytes{die="1"}': 2**35,
        'die_healthy{die="0"}': 1,
        'die_healthy{die="1"}': 0,
    }
    read = set(re.findall(r"omni_ascend_\w+", (files / ALERTS).read_text()))
    assert read <= set(re.findall(r"^omni_ascend_\w+", text, re.MULTILINE))


def test_a_stuck_npu_smi_holds_up_no_scrape_and_is_run_once(monkeypatch):
    gate, runs = threading.Event(), []

    def stuck():
        runs.append(1)
        gate.wait()
        return Survey()

    monkeypatch.setattr(die_metrics, "survey_npus", stuck)
    monkeypatch.setattr(die_metrics, "_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(die_metrics, "_FRESH_SECONDS", 0)

    async def scrape_thrice():
        metrics = die_metrics.DieMetrics()
        for _ in range(3):
            await metrics.refresh()
        gate.set()

    asyncio.run(scrape_thrice())
    assert runs == [1]

import json

import pytest

from omni_ascend.toolchain.record import BuildRecord, save_build
from tests.doctor.machine import pin_simulated_weights, write_engine
from tests.support.environment import run_cli


@pytest.fixture(autouse=True)
def small_and_portless(host, tmp_path, monkeypatch):
    pin_simulated_weights(tmp_path)
    monkeypatch.setenv("OMNI_ASCEND_LOCK", str(tmp_path / "small.lock"))
    monkeypatch.setenv("OMNI_ASCEND_PORT", "0")


def test_the_table_wraps_to_the_terminal_and_keeps_paths_whole(host):
    (host.root / "dev/hisi_hdc").unlink()
    result = run_cli("doctor", env={"COLUMNS": "80"})
    assert result.returncode == 1
    assert "error   nodes     Missing: /dev/hisi_hdc.\n                  Fix: " in result.stdout
    assert "[red]" in result.stdout
    assert "host/usr/local/Ascend/cann-9.1.0" in result.stdout
    assert all(len(line) <= 80 for line in result.stdout.splitlines() if "/" not in line)


def test_json_lists_the_devices_that_may_be_used():
    result = run_cli("doctor", "--json", env={"ASCEND_RT_VISIBLE_DEVICES": "1"})
    told = json.loads(result.stdout)
    assert (result.returncode, told["ok"]) == (0, True)
    (device,) = told["devices"]
    expected = {"logical_id": 1, "physical_id": 9, "name": "Ascend910", "health": "OK"}
    expected |= {"memory_used_mb": 3100, "memory_total_mb": 65536}
    assert device.items() >= expected.items()
    assert [device["logical_id"] for device in told["hidden_devices"]] == [0]


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        (b"port = = 1", (), "not valid TOML"),
        (b"\xff\x00\x81", (), "config.toml"),
        (b"", ("--lock", "config.toml"), "not valid JSON"),
        (b"", ("--devices", "0;1"), "logical ids"),
        (b"", ("--host", "0.0.0.0"), "--api-key"),
    ],
)
def test_json_is_one_object_whatever_is_broken(home, config, flags, words):
    (home / "config.toml").write_bytes(config)
    result = run_cli("doctor", "--json", "--report", "report.json", *flags, cwd=home)
    told = json.loads(result.stdout)
    (error,) = (row for row in told["findings"] if row["status"] == "error")
    assert words in error["message"] + error["fix"]
    assert (result.returncode, len(told["devices"])) == (1, 2)
    assert json.loads((home / "report.json").read_text())["ok"] is False


def test_a_report_has_the_facts_and_no_secret_or_conversation(home, tmp_path):
    variables = {"CMAKE_CXX_FLAGS": "-DFROM=https://me:SECRET/1@host/x?sig=SECRET2 -DK=SECRET-key"}
    save_build(home, BuildRecord(write_engine(home), "cann-910c", variables=variables))
    (home / "config.toml").write_text('api_key = "SECRET-key"\nmirror = ["https://host/SECRET3"]')
    (home / "serve.json").write_text('{"version": 1, "pid": 1, "error": "SECRET4"}')
    (home / "logs").mkdir()
    (home / "logs/engine-0.log").write_text(
        "Omni HTTP server starting...\nload_tensors: CANN0 model buffer size = 15000.00 MiB\n"
        "CLIP using SECRET5 backend\nsession 1 activated, mode=turn_based\n"
        + "a long day's work\n" * 70_000
        + "prompt: SECRET6, vision using CPU backend\nSECRET7 aclrtMalloc failed\n"
    )
    env = {"HF_TOKEN": "SECRET8", "ASCEND_TOKEN": "SECRET9", "ASCEND_NOTE": "is SECRET8"}
    env["OMNI_ASCEND_SOURCE"] = "SECRET10@host/source"
    run_cli("doctor", "--report", tmp_path / "report.json", env=env)
    text = (tmp_path / "report.json").read_text()
    assert "SECRET" not in text
    report = json.loads(text)
    assert (report["version"], report["driver"]) == (1, "25.5.1")
    assert report["toolkits"][0]["version"] == "9.1.0"
    assert "Chip Logic ID" in report["npu_smi"]["info -m"]
    engine = report["engines"]["engine-0"]
    assert (engine["placement"]["llm"], engine["placement"]["vision"]) == ("CANN0", "not logged")
    assert engine["diagnoses"] == ["The NPU's memory (HBM) is exhausted."]


def test_a_report_does_not_quote_a_malformed_key(home):
    (home / "config.toml").write_text('api_key = ["SECRET"]')
    run_cli("doctor", "--report", home / "report.json")
    text = (home / "report.json").read_text()
    assert "api_key in" in text
    assert "SECRET" not in text

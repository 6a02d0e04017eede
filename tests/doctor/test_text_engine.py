import json
from dataclasses import replace

import pytest

from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import BuildRecord, save_build
from tests.doctor.machine import write_engine
from tests.support.environment import run_cli
from tests.support.fake_host import dies


@pytest.fixture
def built(home):
    def record(preset="cann-910c", first=""):
        binary = write_engine(home / "build/text/engines/a/bin", first)
        save_build(home, BuildRecord(binary, preset, toolkit_version="9.1.0"), TEXT_ENGINE)
        return binary

    return record


def text_rows(rows):
    return [row for row in rows if row.check.startswith("text")]


def test_nothing_is_said_of_a_text_engine_that_would_not_serve(doctor, built):
    assert not text_rows(doctor())
    built()
    assert not text_rows(doctor(no_text_engine=True))


def test_a_built_one_is_started(doctor, built):
    binary = built()
    rows = doctor()
    assert f"{binary} starts" in rows.about("text engine", "ok")
    assert {row.status for row in text_rows(rows)} == {"ok"}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"first": "kill -ABRT $$"}, "`omni-ascend build --text-engine`"),
        ({"preset": "cpu"}, "`omni-ascend build --text-engine --preset auto`"),
    ],
)
def test_a_faulty_one_stops_nothing(doctor, built, fault, words):
    built(**fault)
    rows = doctor()
    assert words in rows.about("text engine", "warning")
    assert not rows.checks("error")


def test_its_build_needs_a_compiler_and_its_own_source(doctor, tmp_path, monkeypatch):
    engine = write_engine(tmp_path / "own")
    monkeypatch.setenv("CXX", "absent")
    assert not doctor(engine=engine).checks("error")
    rows = doctor(engine=engine, build_text=True, text_source=str(tmp_path / "gone"))
    assert rows.checks("error") == {"compiler", "text engine"}
    assert "--text-source" in rows.about("text engine", "error")


def test_the_flag_is_a_switch_or_takes_a_path(host, tmp_path):
    def said(*words):
        findings = json.loads(run_cli("doctor", "--json", "--port", "0", *words).stdout)["findings"]
        return next(f"{row['status']}: {row['fix']}" for row in findings if "text" in row["fix"])

    assert said("--text-engine") == "next: Run `omni-ascend build --text-engine`."
    assert said("--text-engine", tmp_path / "absent").startswith("error: Give --text-engine")


@pytest.mark.parametrize(
    ("total_mb", "flags", "status", "words", "omni"),
    [
        (65536, {}, "ok", "23278 MB, and fits beside the engine on die 0", "on die 0"),
        (65536, {"text_slots": 32}, "warning", "lower --text-slots", "on die 0"),
        (32768, {}, "warning", "about 23278 MB, and the omni engine leaves 7223 MB", "on die 0"),
        (32768, {"devices": "0,1"}, "ok", "die 1 to itself", "One engine, on die 0"),
    ],
)
def test_its_memory_is_judged_before_the_download(
    doctor, host, total_mb, flags, status, words, omni
):
    host.add_npus([replace(die, total_mb=total_mb) for die in dies("Ascend910", 2)])
    rows = doctor(build_text=True, **flags)
    assert words in rows.about("text memory", status)
    assert omni in rows.about("placement", "ok")
    assert not rows.checks("error")

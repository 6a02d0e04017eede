"""What a later release stored is never replaced, and its added fields hide nothing."""

import json
from pathlib import Path

import pytest

from omni_ascend import OmniError
from omni_ascend.client.chat import conversation_file
from omni_ascend.evaluation.reports.storage import read_bench, report_path
from omni_ascend.models.download.partial import PartialFile
from omni_ascend.models.lockfile import load_lock, write_lock
from omni_ascend.models.stamps import known_digest, record_path, stamp_written
from omni_ascend.service.tuning import Key, find_tuning, save_tuning
from omni_ascend.settings.keys import add_key, read_keys
from omni_ascend.settings.serve_record import ServeRecord, last_record, save_record
from omni_ascend.toolchain.record import BuildRecord, current_build, read_stamp, save_build
from tests.support.environment import run_cli

JOURNAL = "models/.omni-ascend/e061bd7a9d60291a.journal.json"
KEY = Key("chip", "build", "model")


def partial(home):
    return PartialFile(home / "models", load_lock(home / "models.lock").llm("F16"))


def tuning(home):
    key = json.loads((home / "tuning.json").read_text())["entries"][1]["key"]
    return find_tuning(home, Key(key["chip"], key["build"], key["model"]), {}).applied


def build(home):
    binary = home / json.loads((home / "build/record.json").read_text())["binary"]
    binary.parent.mkdir(parents=True, exist_ok=True)
    binary.touch()
    return current_build(home)


def contents(home):
    files = filter(Path.is_file, home.rglob("*"))
    return {path: path.read_bytes() for path in files if path.name != "keys.lock"}


def make_newer(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))


def add_fields(path):
    def extended(fields):
        is_table = fields.keys() & {"GGML_CANN", "modelscope", "real_time_factor"}  # keys are data
        return fields if is_table else fields | {"added_later": 1}

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=extended)))


WRITERS = {
    "models.lock": lambda home, path: write_lock(load_lock(None), path),
    JOURNAL: lambda home, path: partial(home),
    "build/record.json": lambda home, path: save_build(home, BuildRecord(home / "engine", "cpu")),
    "serve.json": lambda home, path: save_record(home, ServeRecord(1)),
    "keys.json": lambda home, path: add_key(home, "bob"),
    "tuning.json": lambda home, path: save_tuning(home, KEY, {}),
    "conversation.json": lambda home, path: conversation_file.save(
        path, conversation_file.Record()
    ),
    "reports/bench.json": lambda home, path: report_path(path.with_suffix(".html"), "bench"),
}
READERS = {
    "models.lock": lambda home: load_lock(home / "models.lock"),
    JOURNAL: lambda home: partial(home).done,
    "build/record.json": build,
    "serve.json": last_record,
    "keys.json": read_keys,
    "tuning.json": tuning,
    "conversation.json": lambda home: conversation_file.load(home / "conversation.json"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_newer_file_is_named_and_kept(stored, name):
    make_newer(stored / name)
    before = contents(stored)
    with pytest.raises(OmniError, match=f"{name} has format 99.*Upgrade"):
        WRITERS[name](stored, stored / name)
    assert contents(stored) == before


@pytest.mark.parametrize(
    ("name", "command"), [("serve.json", ["serve", "--port", "0"]), ("tuning.json", ["tune"])]
)
def test_a_command_stops_before_it_loads_the_model(stored, name, command):
    make_newer(stored / name)
    before = (stored / name).read_bytes()
    result = run_cli(*command, "--simulate")
    assert (result.returncode, f"{name} has format 99" in result.stderr) == (1, True)
    assert (stored / name).read_bytes() == before
    assert not list(stored.rglob("engine-*.log"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_newer_lock_is_kept_after_an_edit(home, encoding):
    (home / "edited.lock").write_text('{"Version": "2", "note": "我们的模型"}', encoding=encoding)
    with pytest.raises(OmniError, match="has format 2"):
        write_lock(load_lock(None), home / "edited.lock")


def test_a_newer_digest_record_only_costs_a_read(stored):
    stamp_written(stored, "models.lock", "first")
    make_newer(record_path(stored, "models.lock", "digest"))
    before = contents(stored)
    stamp_written(stored, "models.lock", "second")
    assert (known_digest(stored, "models.lock"), contents(stored)) == (None, before)


def test_a_newer_build_stamp_is_not_taken_for_a_lost_one(home):
    (home / "stamp.json").write_text('{"version": 2}')
    with pytest.raises(OmniError, match="has format 2"):
        read_stamp(home / "stamp.json")


@pytest.mark.parametrize("name", READERS)
def test_added_fields_change_nothing(stored, name):
    before = READERS[name](stored)
    add_fields(stored / name)
    assert before
    assert READERS[name](stored) == before


def test_a_bench_report_with_added_fields_opens(stored):
    add_fields(path := stored / "reports/bench.json")
    assert read_bench(path) == json.loads(path.read_text())


def test_tuning_keeps_the_added_fields_of_other_entries(stored):
    add_fields(path := stored / "tuning.json")
    before = json.loads(path.read_text())["entries"]
    assert json.loads(save_tuning(stored, KEY, {}).read_text())["entries"][:-1] == before

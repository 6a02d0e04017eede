"""Files that the first release wrote open whole. Only their paths were made neutral."""

import json
import shutil
from pathlib import Path

import pytest

from omni_ascend import Client
from omni_ascend.evaluation.reports.storage import read_bench
from omni_ascend.gateway.transport.keyring import Keyring, Permit
from omni_ascend.models.download.partial import PartialFile
from omni_ascend.models.lockfile import load_lock
from omni_ascend.service.tuning import Key, find_tuning
from omni_ascend.settings import load_settings
from omni_ascend.settings.serve_record import last_record
from omni_ascend.support.files import read_record
from omni_ascend.toolchain.record import current_build, read_stamp
from tests.released.recording import write_recording
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("served")) as served:
        yield served


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_config(stored, encoding):
    shutil.copy(stored / f"config.{encoding}.toml", stored / "config.toml")
    settings = load_settings()
    assert (settings.port, settings.devices) == (28100, "all")
    assert settings.model_dir == Path("/data/模型")
    assert settings.media_root == (Path("/data/录音"), Path("/data/clips"))


def test_lock_and_partial_download(stored):
    files = load_lock(stored / "models.lock").select("F16")
    assert len(files) == 10
    llm = next(file for file in files if file.role == "llm")
    assert (llm.size, llm.sha256[:12]) == (920, "8b59fadc8e39")
    assert PartialFile(stored / "models", llm).done == 400


def test_build_record(stored):
    binary = stored / "build/engines/20261225-123144-8d4e/bin/llama-omni-server"
    binary.parent.mkdir(parents=True)
    binary.touch()
    build = current_build(stored)
    assert (build.binary, build.preset, build.commit[:8]) == (binary, "cpu", "8c8ecd22")
    assert (build.version_line, build.fingerprint) == ("version: hello", "35fc120bebb5")
    assert build.variables["GGML_CANN"] == "OFF"


def test_serve_record(stored):
    record = last_record(stored)
    assert (record.pid, record.api_key, record.drain_seconds) == (9988, "example-key", 60)
    assert record.url == record.local_url == "http://127.0.0.1:42775"


def test_keys(stored):
    keyring = Keyring(load_settings(), None)
    assert keyring.permit([b"example-key-alice"], local=False) == Permit("alice")
    assert keyring.permit([b"example-key-reader"], local=False) == Permit("监控", read_only=True)


def test_the_record_of_a_serve_that_failed(stored):
    shutil.copy(stored / "serve-failed.json", stored / "serve.json")
    assert "is not an executable file" in last_record(stored).error


@pytest.mark.parametrize("name", ["build-stamp.json", "source-stamp.json"])
def test_build_stamps(stored, name):
    assert read_stamp(stored / name) == json.loads((stored / name).read_text())


def test_tuning(stored):
    entry = json.loads((stored / "tuning.json").read_text())["entries"][1]
    assert len(entry["settings"]) == 5
    assert find_tuning(stored, Key(**entry["key"]), {}).applied == entry["settings"]


@pytest.mark.parametrize("kind", ["bench", "check", "comparison", "tune", "doctor"])
def test_reports(stored, kind):
    path = stored / "reports" / f"{kind}.json"
    opened = read_bench(path) if kind == "bench" else read_record(path, 1, "report")
    assert opened == json.loads(path.read_text())


def test_conversation(stored, served):
    Client(served.url).conversation(resume=stored / "conversation.json").chat("And now?")
    prompt = served.journal()[-1]["prompt"]
    for said in ("请简短回答。", "What is this?", "Four colours", "用中文再说一遍", "四种颜色。"):
        assert said in prompt
    assert ("[image]" in prompt, "[audio]" in prompt) == (True, True)


def test_transcription_journal(stored, served):
    served.script({"when": r"at (\d+) Hz", "say": r"New \1."})
    recording = write_recording(stored / "recording.wav")
    text = Client(served.url).transcribe(recording, resume_folder=stored / "journals").text
    for pitch in (250, 319, 500):
        assert (f"Stored {pitch}." in text, f"New {pitch}." in text) == (True, False)
    assert (text.count("Stored"), text.count("New") >= 2) == (3, True)

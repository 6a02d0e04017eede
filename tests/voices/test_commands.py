import json
import os
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from omni_ascend.errors import OmniError
from omni_ascend.host.limits import read_limits
from omni_ascend.models.download.progress import Progress
from omni_ascend.service import voice_making
from omni_ascend.settings import Settings
from omni_ascend.simulator.files import write_simulated_install
from tests.support.engines import read_journal, write_simulator_launcher
from tests.support.environment import CLI, PATIENCE, run_cli, wait_until
from tests.support.stored_voices import SPOKEN_CLIP, store_voice, write_extractors


@pytest.fixture
def add(tmp_path):
    folder = write_extractors(tmp_path / "onnx")
    return ["voices", "add", "Anna", str(SPOKEN_CLIP), "--simulate", "--extractors", str(folder)]


def stored_files(home):
    found = (home / "voices").rglob("*")
    return {path: path.is_file() and path.read_bytes() for path in found if path.name != ".lock"}


def test_add_list_and_remove(home, add):
    added = run_cli(*add)
    assert (added.returncode, "Added the voice anna" in added.stdout) == (0, True), added.stderr
    [voice] = json.loads(run_cli("voices", "list", "--json").stdout)
    assert (voice["name"], voice["simulated"], 3 < voice["seconds"] < 3.7) == ("anna", True, True)
    again = run_cli(*add)
    assert (again.returncode, "--replace" in again.stderr) == (2, True)
    assert run_cli("voices", "remove", "ANNA").returncode == 0
    assert stored_files(home) == {}


@pytest.mark.parametrize("fault", ["crash-at-load", "exit-at-start"])
def test_a_failed_replacement_keeps_the_old_voice(home, add, fault):
    store_voice(home, "anna")
    before = stored_files(home)
    result = run_cli(*add, "--replace", env={"OMNI_SIMULATOR_FAULT": fault})
    assert (result.returncode, "voices.log" in result.stderr) == (1, True), result.stderr
    assert stored_files(home) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_file_and_no_engine(home, add, tmp_path, number):
    journal = tmp_path / "journal"
    knobs = {"OMNI_SIMULATOR_FAULT": "hang-at-load", "OMNI_SIMULATOR_JOURNAL": str(journal)}
    with subprocess.Popen([*CLI, *add], env=os.environ | knobs) as adding:
        try:
            [start] = wait_until(lambda: read_journal(journal, "start"), "the engine")
            adding.send_signal(number)
            assert adding.wait(60 * PATIENCE) == 130
        finally:
            adding.kill()
    assert (stored_files(home), psutil.pid_exists(start["pid"])) == ({}, False)


def test_without_spare_memory_nothing_is_started(home, tmp_path, monkeypatch):
    write_simulated_install(home)
    tight = replace(read_limits(), memory_available_bytes=2**30)
    monkeypatch.setattr(voice_making, "read_limits", lambda: tight)
    settings = Settings(home, engine=write_simulator_launcher(tmp_path / "engine"))
    choices = {"extractor_folder": tmp_path, "simulate": False, "replace": False}
    with pytest.raises(OmniError, match="no spare memory"):
        voice_making.add_voice(settings, "anna", SPOKEN_CLIP, Progress(), **choices)
    assert not (home / "logs").exists()

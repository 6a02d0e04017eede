import shutil
import sys

import pytest
import requests

from omni_ascend.settings.serve_record import running_serve
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import current_build
from tests.doctor.machine import ascend_host, pin_simulated_weights, write_engine
from tests.models.weights import AUDIO
from tests.support.cmake_project import write_project
from tests.support.engines import read_journal
from tests.support.environment import run_cli
from tests.support.fake_host import Die
from tests.support.hub import FakeHub
from tests.support.serving import QUICK

CMAKE = """\
cmake_minimum_required(VERSION 3.14)
set(CMAKE_C_COMPILER_FORCED TRUE)
project(launcher C)
add_executable(llama-omni-server main.c)
add_executable(llama-omni-cli main.c)
"""
LAUNCHER = f"""\
#include <unistd.h>
int main(int argc, char **argv) {{
    char *words[256] = {{"{sys.executable}", "-m", "omni_ascend.simulator"}};
    for (int at = 1; at < argc; at++) words[at + 2] = argv[at];
    return execv(words[0], words);
}}
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    machine = ascend_host(tmp_path / "host").enter(monkeypatch)
    machine.write("home/user/.gitconfig", f'[url "{tmp_path}/public/"]\ninsteadOf = https://\n')
    return machine


@pytest.fixture
def hub(tmp_path):
    with FakeHub(pin_simulated_weights(tmp_path / "source")) as running:
        yield running


@pytest.fixture
def source(tmp_path, hub):
    (tmp_path / "source/CMakeLists.txt").write_text(CMAKE)
    (tmp_path / "source/main.c").write_text(LAUNCHER)
    return tmp_path / "source"


@pytest.fixture
def up(host, hub, source, home):
    env = QUICK | {"OMNI_SIMULATOR_JOURNAL": str(home / "journal.jsonl")}
    usual = ("--detach", "--port", "0", "--endpoint", hub.url)
    yield lambda *flags: run_cli("up", *usual, *flags, env=env)
    if running_serve(home):
        run_cli("stop")


def test_from_nothing_to_serving_and_again_without_the_work(up, hub, source, home):
    lock = ("--lock", source / "small.lock")
    first = up(*lock, "--source", source)
    assert first.returncode == 0, first.stderr
    assert "[simulated]" in run_cli("chat", "Hello").stdout
    (start,) = read_journal(home / "journal.jsonl", "start")
    assert start["environment"]["ASCEND_RT_VISIBLE_DEVICES"] == "0"
    build, build_log = current_build(home), (home / "build/build.log").read_text()
    assert build.preset == "cann-910c"
    assert "Already serving" in up(*lock).stderr

    run_cli("stop")
    hub.seen.clear()
    assert up(*lock).returncode == 0
    assert requests.get(running_serve(home).url + "/health", timeout=60).ok
    assert not hub.seen
    assert (home / "build/build.log").read_text() == build_log

    run_cli("stop")
    (home / "models" / AUDIO).write_bytes(b"<html>")
    assert up(*lock, "--source", source).returncode == 0
    assert hub.bytes_sent == sum(map(len, hub.files.values())) + len(hub.files[AUDIO])
    assert current_build(home) == build


@pytest.mark.parametrize(
    ("breakage", "words"),
    [
        (lambda host: host.add_npus([Die("910B")]), "first-generation"),
        (lambda host: host.set_npu_smi("ret is -8020", status=1), "container holds"),
        (lambda host: shutil.rmtree(host.root / "usr/local/Ascend/cann-9.1.0"), "No CANN toolkit"),
    ],
)
def test_nothing_is_fetched_or_built_on_a_host_that_cannot_work(
    up, host, hub, source, home, breakage, words
):
    breakage(host)
    result = up("--lock", source / "small.lock", "--source", source)
    assert result.returncode == 1
    assert words in result.stderr
    assert not hub.seen
    assert not list(home.iterdir())


def test_nothing_is_fetched_for_a_new_engine_that_finds_no_device(up, hub, source, monkeypatch):
    monkeypatch.setenv("OMNI_SIMULATOR_BACKEND", "cpu")
    result = up("--lock", source / "small.lock", "--source", source)
    assert result.returncode == 1
    assert "The engine does not find" in result.stderr
    assert not hub.seen


def test_the_text_engine_is_built_once_and_a_restart_takes_the_switch(up, source, home, tmp_path):
    upstream = write_project(tmp_path / "llama.cpp", "text", targets="llama-server")
    engine = write_engine(tmp_path / "own")
    given = ("--engine", engine, "--model-dir", engine.parent / "models", "--text-engine")
    first = up(*given, "--text-source", upstream)
    assert first.returncode == 0, first.stderr  # although this text engine serves nothing
    assert current_build(home, TEXT_ENGINE).preset == "cann-910c"
    assert run_cli("restart", "--check").returncode == 0
    run_cli("stop")
    again = up(*given)
    assert (again.returncode, "Compiling" in again.stderr) == (0, False)


def test_wrong_usage_is_refused_before_the_download(up, hub):
    assert up("--devices", "0", "--replicas", "2").returncode == 2
    assert not hub.seen


def test_what_is_given_is_not_asked_for(up, hub, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "absent")
    engine = write_engine(tmp_path / "own")
    result = up("--engine", engine, "--model-dir", engine.parent / "models")
    assert result.returncode == 0, result.stderr
    assert not hub.seen
    assert not (home / "build").exists()

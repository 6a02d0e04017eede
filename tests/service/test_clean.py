"""`clean` removes what is unused, and nothing else."""

import subprocess
import sys

import filelock
import pytest

from omni_ascend.service.cleaning import find_unused
from omni_ascend.settings import load_settings
from omni_ascend.settings.serve_record import ServeRecord, save_record
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import BuildRecord, save_build
from tests.support.environment import run_cli


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("data")
    return path


def weights(home, variant):
    return write(home / f"models/MiniCPM-o-4_5-{variant}.gguf")


def unused(**flags):
    return {each.path for each in find_unused(load_settings(flags))}


def test_it_lists_and_removes_only_when_told(home):
    engines = [write(home / f"build/engines/{name}/bin/server") for name in "abc"]
    for engine in engines:
        save_build(home, BuildRecord(engine, "cpu"))
    kept = [weights(home, "F16"), weights(home, "MINE"), *engines[1:]]
    kept += [write(home / "models/audio/encoder.gguf"), write(home / "build/sources/a/main.cpp")]
    gone = [weights(home, "Q8_0"), write(home / "models/MiniCPM-o-4_5-Q4_0.gguf.omni-partial")]
    gone += [write(home / "build/trees/cpu-1/main.o").parent, engines[0].parents[1]]
    listed = run_cli("clean").stdout.splitlines()
    assert {line.split()[-1] for line in listed} == set(map(str, gone))
    assert all(path.exists() for path in gone)
    assert run_cli("clean", "--yes").stdout.splitlines() == listed
    assert all(path.exists() for path in kept) and not any(path.exists() for path in gone)


def test_old_text_engines_go_and_the_last_two_stay(home):
    engines = [write(home / f"build/text/engines/{name}/bin/llama-server") for name in "abc"]
    for engine in engines:
        save_build(home, BuildRecord(engine, "cpu"), TEXT_ENGINE)
    assert unused() == {engines[0].parents[1]}
    assert not unused(text_engine=engines[0])


def test_what_runs_or_was_served_last_stays(home):
    default, running, served, spare = (weights(home, v) for v in ("F16", "Q8_0", "Q4_0", "Q4_K_M"))
    program = write(home / "build/trees/cpu-1/bin/server")
    save_record(home, ServeRecord(1, files=[str(served)]))
    command = [sys.executable, "-c", "input()", program, running.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=running.parent) as process:
        assert unused() == {spare}
        assert unused(variant="q4_k_m") == {default}
        process.communicate(b"\n")
    assert unused() == {spare, running, program.parents[1]}


def test_the_only_weights_stay_under_any_name(home):
    only = weights(home, "Q8_0")
    assert not unused()
    only.with_name("MiniCPM-o-4_5-F16.gguf").symlink_to(only)
    assert not unused()


@pytest.mark.parametrize("lock", ["build/lock", "models/.omni-ascend/download.lock"])
def test_it_does_not_remove_under_a_build_or_a_download(home, lock):
    tree = write(home / "build/trees/cpu-1/main.o")
    with filelock.FileLock(write(home / lock)):
        result = run_cli("clean", "--yes")
    assert (result.returncode, "running" in result.stderr, tree.exists()) == (1, True, True)

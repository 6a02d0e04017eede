"""What scripts/test installs, in a copy of it whose programs only record their calls."""

import os
import shutil
import subprocess

import pytest

from tests.support.environment import PATIENCE, REPO


@pytest.fixture
def run_script(tmp_path):
    shutil.copytree(REPO / "scripts", tmp_path / "scripts")
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    recorders = ("apt-get", "ruff", "mypy", "lint-imports", "pytest", "../scripts/install")
    bodies = dict.fromkeys(recorders, 'echo "${0##*/} $*" >> "$CALLS"')
    bodies["id"] = "echo 0"
    bodies["dpkg-query"] = 'case "$*" in *haproxy) ;; *) echo install ok installed ;; esac'
    for name, body in bodies.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)

    def run(*arguments, typed=None, ci=""):
        keyboard, terminal = os.openpty()
        os.write(keyboard, (typed or "").encode())
        said = subprocess.run(
            [tmp_path / "scripts/test", *arguments],
            env={"PATH": f"{programs}:{os.environ['PATH']}", "CALLS": str(calls), "CI": ci},
            stdin=subprocess.DEVNULL if typed is None else terminal,
            capture_output=True,
            check=True,
            text=True,
            timeout=60 * PATIENCE,
        ).stderr
        os.close(keyboard)
        os.close(terminal)
        return said, calls.read_text()

    return run


def test_the_quick_tier_installs_only_into_the_environment(run_script):
    said, calls = run_script("-x", "--quick")
    assert not said
    assert "apt-get" not in calls
    assert calls.startswith("install test\nruff ")
    assert calls.endswith(" -x --quick\n")


@pytest.mark.parametrize(
    ("typed", "ci", "asks", "installs"),
    [
        ("y\n", "", True, True),
        ("no\n", "", True, False),
        ("\n", "", True, False),
        ("\x04", "", True, False),
        ("no\n", "true", False, True),
        (None, "", False, True),
    ],
)
def test_packages_are_named_and_a_person_is_asked_first(run_script, typed, ci, asks, installs):
    said, calls = run_script(typed=typed, ci=ci)
    assert "will install: haproxy\n" in said
    assert ("[y/N]" in said) == asks
    assert ("apt-get" in calls) == ("haproxy" in calls) == installs
    assert "install test,test-agents\n" in calls
    assert "pytest" in calls

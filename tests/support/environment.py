"""The surroundings that every test and its child processes run in."""

import importlib
import importlib.util
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPO = Path(__file__).parents[2]
GUARD = Path(__file__).with_name("guard")
CLI = [sys.executable, "-m", "omni_ascend"]
# Stretches every deadline, for slow or busy machines.
PATIENCE = float(os.environ.get("OMNI_TEST_PATIENCE", "1"))


def run_cli(*arguments, env=None, timeout=120, **options):
    """Run omni-ascend as a user would. `env` adds to the test's environment."""
    return subprocess.run(
        [*CLI, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout * PATIENCE,
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}) | options,
    )


def wait_until(condition, what, timeout=60):
    """Return `condition()` once it is true: for states of other processes, which send no event."""
    deadline = time.monotonic() + timeout * PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require(available, what):
    """Skip a test that lacks a package, except in CI, which installs them all."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return available


def agent_library(name):
    """Import a library of the `test-agents` extra. One that is installed but broken fails."""
    require(importlib.util.find_spec(name), f"{name} (scripts/install test,test-agents)")
    return importlib.import_module(name)

import os
import signal

import psutil

from omni_ascend.support import processes
from omni_ascend.support.processes import Outcome, run
from tests.support.environment import PATIENCE, wait_until


def shell(script, seconds=60):
    return run(["/bin/sh", "-c", script], os.environ, seconds * PATIENCE)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_both_streams_and_the_status_are_kept():
    assert shell("echo a; echo b >&2; exit 3") == Outcome(3, b"a\nb\n")


def test_a_hanging_tool_is_ended_with_its_children():
    outcome = shell("trap '' TERM; sleep 600 & echo $!; wait", seconds=2)
    assert outcome.status is None
    wait_until(lambda: not alive(int(outcome.output)), "the child to end")


def test_a_child_that_keeps_the_pipe_open_is_not_waited_for():
    outcome = shell("sleep 600 & echo $!", seconds=600)
    os.kill(int(outcome.output), signal.SIGKILL)
    assert outcome.status == 0


def test_a_tool_that_survives_the_kill_is_left_behind(monkeypatch):
    survivors = []
    monkeypatch.setattr(os, "killpg", lambda pid, _: survivors.append(pid))
    outcome = shell("exec sleep 600", seconds=0.1)
    os.kill(*survivors, signal.SIGKILL)
    assert outcome.status is None


def test_output_is_capped(monkeypatch):
    monkeypatch.setattr(processes, "MAX_OUTPUT_BYTES", 1000)
    assert len(shell("head -c 300000 /dev/zero").output) == 1000


def test_an_excerpt_is_one_printable_line():
    assert Outcome(0, b"a\r\n\x07b  \xff").excerpt == "a b \ufffd"

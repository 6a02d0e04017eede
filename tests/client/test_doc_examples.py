"""The examples in the manual run, each on its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import chatting, pdfs, samples
from tests.support.environment import REPO

module_server, served = chatting.module_server, chatting.served


def examples(page, language):
    text = (REPO / "docs" / page).read_text()
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return pytest.mark.parametrize("example", found, ids=range(len(found)))


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        command,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@examples("python.md", "python")
def test_a_python_example_runs(served, example):
    assert run(sys.executable, "-W", "error::UserWarning", "-c", example).strip()


@examples("chat.md", "sh")
def test_a_chat_example_runs(served, example):
    Path("notes.txt").write_text("Some notes.")
    Path("contract.pdf").write_bytes(pdfs.pdf(*[pdfs.words("Ten pounds are owed.")] * 7))
    Path("talk.mp4").write_bytes(samples.video_bytes(900, fps=1, sound=False))
    assert "[simulated] I received" in run("sh", "-ec", example)

import os
import shlex
import shutil
import subprocess

import pytest

from tests.support.environment import CLI, require, run_cli

# What bash does when Tab is pressed after the last argument.
PRESS_TAB = """
eval "$(omni-ascend completion bash)"
handler=$(complete -p omni-ascend | sed 's/.*-F \\([^ ]*\\).*/\\1/')
COMP_WORDS=(omni-ascend "$@") COMP_CWORD=$#
$handler omni-ascend
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["dow"], ["download"]),
        (["deploy", ""], ["haproxy", "kubernetes", "systemd"]),
        (["deploy", "haproxy", "--bi"], ["--bind"]),
        (["build", "--preset", "cann-9"], ["cann-910c", "cann-910b"]),
    ],
)
def test_tab_in_bash(tmp_path, typed, offered):
    program = tmp_path / "omni-ascend"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(CLI)} "$@"\n')
    program.chmod(0o755)
    bash = [require(shutil.which("bash"), "bash"), "--norc", "-c", PRESS_TAB, "bash", *typed]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(bash, env=environment, text=True).split() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_shell_defaults_to_the_users(shell):
    script = run_cli("completion", env={"SHELL": f"/usr/bin/{shell}"}).stdout
    assert f"_OMNI_ASCEND_COMPLETE={shell}_complete" in script


@pytest.mark.parametrize("arguments", [[], ["tcsh"]])
def test_another_shell_is_refused_with_the_choices(arguments):
    made = run_cli("completion", *arguments, env={"SHELL": "/bin/tcsh"})
    assert (made.returncode, made.stdout) == (2, "") and "fish" in made.stderr

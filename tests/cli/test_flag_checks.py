import shlex

import click
import pytest

from omni_ascend.cli.main import cli
from omni_ascend.errors import UsageError


def check(line):
    cli.resolve_command(click.Context(cli), shlex.split(line))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("speak Hi -o a.wav --output=b.wav", "--output takes one value"),
        ("speak -f a.txt -f b.txt", "--file takes one value"),
        ("chat Hi --system a --system b", "--system takes one value"),
        ("voices add a a.wav --extractors x --extractors y", "--extractors takes one value"),
        ("check --output a.docx", "--output cannot write a .docx file"),
        ("batch cases.jsonl -o a.XLSX", "--output cannot write a .xlsx file"),
        ("chat Hi --save reply.wav", "--save cannot write a .wav file"),
        ("talk --timeline a.pdf", "--timeline cannot write a .pdf file"),
        ("doctor --report a.docx", "--report cannot write a .docx file"),
    ],
)
def test_a_value_that_would_be_lost_or_misnamed_is_refused(line, cause):
    with pytest.raises(UsageError, match=cause):
        check(line)


@pytest.mark.parametrize("flag", ["--port", "--host"])
def test_a_setting_can_still_be_overridden_with_a_warning(flag, capsys):
    check(f"serve {flag} 1 {flag} 2")
    assert f"{flag} was given several times, and only the last counts" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "chat --image a --image b --json --json",
        "speak Hi -o a.wav",
        "serve --port 1 -- --port 2",
        "chat --unknown --system",
        "voices",
    ],
)
def test_anything_else_is_left_to_the_command(line, capsys):
    check(line)
    assert not capsys.readouterr().err

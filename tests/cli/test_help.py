import re

import click
import pytest
from click.testing import CliRunner

from omni_ascend.cli.main import cli
from omni_ascend.errors import UsageError
from tests.support.environment import REPO


def help_of(*words):
    return CliRunner().invoke(cli, [*words, "--help"]).output


def test_every_command_is_listed_once_and_the_main_job_first():
    listed = re.findall(r"(?m)^  ([a-z]+)  ", help_of())
    files = (REPO / "omni_ascend/cli/commands").glob("[a-z]*.py")
    assert sorted(listed) == sorted(path.stem for path in files)
    assert listed[:7] == ["up", "demo", "doctor", "download", "build", "serve", "chat"]


@pytest.mark.parametrize("name", ["serve", "up"])
def test_every_flag_of_a_server_is_in_one_section_and_the_common_ones_first(name):
    text, context = help_of(name), click.Context(cli)
    options = cli.get_command(context, name).params
    shown = [each.opts[0] for each in options if isinstance(each, click.Option) and not each.hidden]
    assert sorted(re.findall(r"(?m)^  (--[a-z-]+)", text)) == sorted(shown)
    _, common, *others = re.split(r"(?m)^[A-Z][a-z ]+:$", text)
    assert {"--detach", "--host", "--port", "--devices"} <= set(common.split())
    assert max(section.count("\n  --") for section in (common, *others)) <= 12


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("pull minicpm", "download"),
        ("run", "chat"),
        ("start", "serve"),
        ("ps", "status"),
        ("help", "--help"),
        ("help serve", "serve --help"),
    ],
)
def test_other_tools_words_lead_to_ours(typed, meant):
    error = CliRunner().invoke(cli, typed.split()).exception
    assert isinstance(error, UsageError) and f"`omni-ascend {meant}`" in error.fix

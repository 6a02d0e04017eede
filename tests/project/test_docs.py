"""The manual stays true to the product."""

import re
import runpy
import shlex

import click
import pytest

from omni_ascend.cli.main import cli
from omni_ascend.settings import specs
from tests.support.environment import REPO

PAGES = sorted([*REPO.glob("README*.md"), *REPO.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands_in(page):
    text = page.read_text().replace("\\\n", " ")
    blocks = "".join(re.findall(r"^```(?:sh|bash)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    lines = re.findall(r"(?m)(?:^|[|(&] ?)(?:omni-ascend|scripts/run) ([^|>&;)\n]*)", blocks)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_generated_pages_are_current():
    script = runpy.run_path(str(REPO / "scripts/write_docs.py"))
    for path, text in script["pages"]().items():
        assert path.read_text() == text, "run scripts/write_docs.py"


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@each_page
def test_examples_use_commands_and_flags_that_exist(page):
    for words in commands_in(page):
        command = cli
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command
        ours = words[: words.index("--")] if "--" in words else words
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in ours if word.startswith("--")} <= known


def test_the_readmes_are_in_step_and_list_every_page():
    english, chinese = REPO / "README.md", REPO / "README.zh-CN.md"
    assert [words[0] for words in commands_in(english)] == [w[0] for w in commands_in(chinese)]
    figures = [re.findall(r"\d+(?:\.\d+)?", page.read_text()) for page in (english, chinese)]
    assert set(figures[0]) == set(figures[1])
    for readme in (english, chinese):
        assert all(f"docs/{page.name}" in readme.read_text() for page in REPO.glob("docs/*.md"))


def test_the_table_of_limits_has_the_real_defaults():
    rows = re.findall(
        r"^\| `--([\w-]+)` \| ([\d,]+) \|", (REPO / "docs/http-api.md").read_text(), re.MULTILINE
    )
    documented = {flag.replace("-", "_"): int(value.replace(",", "")) for flag, value in rows}
    assert documented == {name: specs()[name].default for name in documented}
    fixed = {name for name, spec in specs().items() if spec.default is not None}
    assert {name for name in fixed if name.startswith("max_")} <= documented.keys()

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
CHINESE_PAGES = sorted(REPO.glob("docs/*.zh-CN.md"))
ENGLISH_PAGES = sorted(set(REPO.glob("docs/*.md")) - set(CHINESE_PAGES))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands_in(page):
    text = page.read_text().replace("\\\n", " ")
    blocks = "".join(re.findall(r"^```(?:sh|bash)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    lines = re.findall(r"(?m)(?:^|[|(&] ?)(?:omni-ascend|scripts/run) ([^|>&;)\n]*)", blocks)
    return [shlex.split(line, comments=True) for line in lines]


def blocks_of(page):
    """Headings, paragraphs, code blocks, table rows and list items, less what is generated."""
    text = re.sub(r"(?s)<!-- \w+ -->\n.*?<!-- end -->", "", page.read_text())
    blocks = []
    for part in re.split(r"(?ms)^(```.*?^```)$", text):
        is_code = part.startswith("```")
        blocks += [part] if is_code else re.split(r"\n\n|\n(?=\||- |\d+\. )", part)
    return [block.strip() for block in blocks if block.strip()]


def facts_of(block):
    """What a translation must leave as it is."""
    if block.startswith("```"):
        return {"code": re.sub(r"(?m)(^| +)# .*", "", block)}
    prose = re.sub(r"\]\([^)]*\)", "]", block.replace("\n", " "))
    return {
        "kind": re.match(r"#*", block)[0] or block.count("|"),
        "code": set(re.findall(r"`([^`]+)`", prose)),
        "flags": set(re.findall(r"--[a-z][a-z-]*", prose)),
        "figures": set(re.findall(r"\d+(?:[.,]\d+)*", prose)),
        "links": set(re.findall(r"\]\(([^)#]*)", block.replace(".zh-CN", ""))),
    }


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
    for page in ENGLISH_PAGES:
        twin = page.with_suffix(".zh-CN.md")
        assert f"docs/{page.name}" in english.read_text()
        assert f"docs/{(twin if twin.exists() else page).name}" in chinese.read_text()


@pytest.mark.parametrize("chinese", CHINESE_PAGES, ids=lambda page: page.name)
def test_a_chinese_page_is_in_step_with_its_english_twin(chinese):
    english = chinese.with_name(chinese.name.replace(".zh-CN", ""))
    assert f"[中文]({chinese.name})" in english.read_text()
    assert f"[English]({english.name})" in chinese.read_text()
    for original, translation in zip(blocks_of(english), blocks_of(chinese), strict=True):
        assert facts_of(translation) == facts_of(original), original


def test_the_table_of_limits_has_the_real_defaults():
    rows = re.findall(
        r"^\| `--([\w-]+)` \| ([\d,]+) \|", (REPO / "docs/http-api.md").read_text(), re.MULTILINE
    )
    documented = {flag.replace("-", "_"): int(value.replace(",", "")) for flag, value in rows}
    assert documented == {name: specs()[name].default for name in documented}
    fixed = {name for name, spec in specs().items() if spec.default is not None}
    assert {name for name in fixed if name.startswith("max_")} <= documented.keys()

import random

import pytest

from omni_ascend.gateway.page.markdown import blocks_of


def outline(nodes):
    return "".join(
        node if isinstance(node, str) else f"{node['tag']}({outline(node['children'])})"
        for node in nodes
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("> *a* ~~b~~\n> c", "blockquote(p(em(a) s(b)br()c))"),
        ("|a|\n|-|\n|1|", "table(thead(tr(th(a)))tbody(tr(td(1))))"),
        ("1. a\n   ```py\n   if a:\n       b\n   ```", "ol(li(p(a)pre(if a:\n    b)))"),
        (
            "**注意：**这是**“重点”**。和**甲**与**乙**",
            "p(strong(注意：)这是strong(“重点”)。和strong(甲)与strong(乙))",
        ),
        ("长 * 宽 * 高，变量_名_字", "p(长 * 宽 * 高，变量_名_字)"),
        ("<b>a</b> [b](javascript:c) [d](/status)", "p(<b>a</b> [b](javascript:c) [d](/status))"),
        ("![cat](https://example.com/a.png)", "p(a(cat))"),
        ("[1]: https://example.com", "p([1]: https://example.com)"),
    ],
)
def test_marks_become_elements(text, expected):
    assert outline(blocks_of(text)) == expected


@pytest.mark.parametrize(
    "text",
    ["[" * 3000 + "[a](https://example.com)", "|a" * 200 + "\n" + "|-" * 200 + "\nb" * 200],
    ids=["brackets", "cells"],
)
def test_a_flood_that_would_be_slow_stays_text(text):
    assert outline(blocks_of(text)) == "p({})".format(text.replace("\n", "br()"))


def test_endless_nesting_keeps_its_text_and_a_bounded_depth():
    found = outline(blocks_of("*a " * 2000 + "b" + " c*" * 2000))
    assert found.count("em(") < 50
    assert found.count("c") == 2000


@pytest.mark.parametrize("seed", range(30))
def test_parsing_only_the_last_two_blocks_again_gives_the_same_as_parsing_all(seed):
    pieces = ["1. a", "2. b", "- c", "   d", "", "", "```", "> e", "|f|", "|-|", "# g", "---", "h"]
    text = "\n".join(random.Random(seed).choices(pieces, k=25))
    settled, lines = [], 0
    for end in range(len(text) + 1):
        blocks = blocks_of("\n".join(text[:end].split("\n")[lines:]))
        assert outline(settled + blocks) == outline(blocks_of(text[:end]))
        if len(blocks) > 2:
            settled, lines = settled + blocks[:-2], lines + blocks[-2]["line"]

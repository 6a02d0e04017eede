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


def shown(nodes):
    """Like `outline`, but with a formula as its signs alone."""

    def signs(node):
        return node if isinstance(node, str) else "".join(map(signs, node["children"]))

    def flat(node):
        if isinstance(node, str):
            return node
        is_math = node["tag"] == "math"
        return node | {"children": [signs(node)] if is_math else list(map(flat, node["children"]))}

    return outline(map(flat, nodes))


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4 = 24", "(a+b)*(c+d)*2", "2**3**2", "a*b + c*d", "单价*数量*折扣", "5%*2*x"),
        *("$5 and $10", "$5-$10", "5 $ or 6 $", "$HOME/$USER", "5$，那个6$"),
    ],
)
def test_arithmetic_and_prices_stay_as_written(text):
    assert outline(blocks_of(text)) == f"p({text})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*a* **b**ly **2*3** *重点*内容", "p(em(a) strong(b)ly strong(2*3) em(重点)内容)"),
        (r"\(a_1*b_2*c\), $x^2$ and $ y $", "p(math(a1*b2*c), math(x2) and math(y))"),
        ("So\n$$\na\n=\n- b\n\n+ c\n$$。\n- d", "p(So)p(math(a=−b+c)。)ul(li(p(d)))"),
        ("So: \\[\na\n=\nb\n\\]", "p(So: math(a=b))"),
        ("1. x\n   \\[\n   - a\n   \\]\n2. y", "ol(li(p(x)p(math(−a)))li(p(y)))"),
        ("> $$\n> a\n> $$", "blockquote(p(math(a)))"),
        ("\\begin{aligned}\na&=b\\\\\n- c&=d\n\\end{aligned}", "p(math(a=b−c=d))"),
        (r"$$50% < x \\ \text{a\&b}$$", "p(math(50%<xa&b))"),
        ("`$$` `\\(a\\)`\n- b", "p(code($$) code(\\(a\\)))ul(li(p(b)))"),
        (r"see \[1\], \$a\$", "p(see [1], $a$)"),
        ("Kill $$\n\n# Next", "p(Kill span($$))h1(Next)"),
    ],
)
def test_formulas_are_found(text, expected):
    assert shown(blocks_of(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *(r"$$\odd{a}*b*c$$", r"\(\frac{1}\)", r"\({a\)", r"\(\left(a\)", r"$\cancel{2}$"),
        *("$$\na\n=\n- b", r"$$\def\a{\a\a}\a$$", r"$$\begin{matrix}a$$"),
        pytest.param("$$" + "{" * 900 + "}" * 900 + "$$", id="deep"),
        pytest.param("$$" + "a+" * 3000 + "$$", id="long"),
    ],
)
def test_what_cannot_be_typeset_stays_as_written(text):
    assert outline(blocks_of(text)) == f"p(span({text}))"


def test_formulas_past_a_total_length_stay_as_written():
    formula = "$$" + "1" * 2996 + "$$"
    tags = [block["children"][0]["tag"] for block in blocks_of(f"{formula}\n\n" * 7)]
    assert tags == ["math"] * 5 + ["span"] * 2


def test_a_formula_can_neither_link_nor_style_nor_cover_the_page():
    blocks = blocks_of(r"$\href{evil}{a}\style{evil}{b}\class{evil}{c}\hspace{9999em}$")
    assert shown(blocks) == "p(math(abc))"
    assert "evil" not in str(blocks)
    assert "9999" not in str(blocks)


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
    pieces += ["$$", "i \\[", "\\]", "="] * (seed % 2)
    text = "\n".join(random.Random(seed).choices(pieces, k=25))
    settled, lines = [], 0
    for end in range(len(text) + 1):
        blocks = blocks_of("\n".join(text[:end].split("\n")[lines:]))
        assert outline(settled + blocks) == outline(blocks_of(text[:end]))
        if len(blocks) > 2:
            settled, lines = settled + blocks[:-2], lines + blocks[-2]["line"]

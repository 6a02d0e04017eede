import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.speech.markdown import without_markdown
from omni_ascend.speech.reading import pieces_to_read
from tests.support.samples import FILES


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (
            "# Title\n\nSome **bold**, _slanted_ and `code`.",
            "Title\n\nSome bold, slanted and code.",
        ),
        ("See [the guide](docs/a.md) and ![a cat](cat.png).", "See the guide and a cat."),
        ("- one\n- [x] two\n\n---\n> three", "one\ntwo\nthree"),
        ("3. Mix\n4. Bake", "3. Mix\n4. Bake"),
        ("```sh\nmake all\n```", "make all"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a, b\n1, 2"),
        ("**注意：**请**不要**关机", "注意：请不要关机"),
        ("这很*重要*。", "这很重要。"),
        (
            "See [the guide][1] and [faq].\n\n[1]: https://a.cn/b\n[faq]: faq.md",
            "See the guide and faq.",
        ),
        ("a | b\n--|--\n1 | 2 | 3", "a, b\n1, 2, 3"),
        ("> | a |\n> |:-:|\n> | 1 | 2 |", "a\n1, 2"),
        ('<div>\n  <b>R&amp;D</b><img alt="标志">\n</div>', "R&D标志"),
        ("10<sup>2</sup>", "10^2"),
        ("```第一步\n开机\n```", "第一步\n开机"),
    ],
)
def test_marks_are_dropped(written, read):
    assert pieces_to_read(written) == [read]


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**3**4 and 5 * 6",
        "snake_case_name in C# is #1",
        "if a <b and c> d, AT&T pays $5",
        "第一行\n第二行\n\n第二段",
        "1984. A year to remember",
        "[Bob]: Hello.\n[Tom]: ask [Bob]",
        "[链接]: https://a.cn/b",
        "[注意](见附录) f[i](x)",
        "List<String> and <张三> and [^a-z]",
        "密码是****，张**来了",
        "1~~2 and 3~~4",
        ">" * 200 + " deep",
    ],
)
def test_plain_text_is_read_as_it_is(text):
    assert pieces_to_read(text) == [text]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "read", "hidden"),
    [
        (
            "dialogue.txt",
            "会议记录\n\n[张三]: 今天下午开会吗？\n[李四]: 开，三点在二楼。\n\n"
            "[注]: 请带上电脑。\n\n散会。",
            (),
        ),
        (
            "table.md",
            "项目, 说明\n管道, 用 a | b 连接，不要漏掉\n上午, 开会\n写报告\n\n"
            "总价是单价*数量*折扣。结论成立。\n\n1: 见第三章的实验。",
            (),
        ),
        ("html.md", "欢迎使用。", ("---\ntitle: 周报\n---", "<!-- 草稿 -->")),
    ],
    ids=["dialogue", "table", "html"],
)
def test_every_word_of_a_file_is_read_or_named(name, read, hidden, newline):
    prose = without_markdown((FILES / name).read_text().replace("\n", newline))
    assert (prose.text, prose.hidden) == (read, hidden)


INLINE = "* ** _ ` ``` ~~ | [ ] ]: [^ ( ) ![ < > <!-- --> <p> </p> <style> </style> --- : #"
MARKS = [*INLINE.split(), "\n", "\n\n", " ", "    ", "- ", "1. ", "\n|-|-|\n", "字", "字"]


@given(st.lists(st.sampled_from(MARKS), max_size=30).map("".join))
def test_no_mix_of_marks_loses_a_word_unnamed(text):
    prose = without_markdown(text)
    assert (prose.text + "".join(prose.hidden)).count("字") == text.count("字")

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.translation.catalogue import chinese
from omni_ascend.translation.matching import Matcher, Template

translate = Matcher(
    {
        "The disk is full.": "磁盘已满。",
        "Free some space.": "请清理空间。",
        "the input": "输入",
        "audio": "音频",
        "is missing": "缺失",
        "Saved {path}.": "已保存 {path}。",
        "{name} is damaged: {why}.": "{name!t} 已损坏：{why!t}。",
        "The server did not start: {cause}": "服务未能启动：{cause!t}",
        "{done} of {total}": "{total} 中的 {done}",
    }
).translate


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        ("The disk is full. Free some space.", "磁盘已满。请清理空间。"),
        ("  The disk is full.\n\nFree some space.\n", "  磁盘已满。\n\n请清理空间。\n"),
        ("The server did not start: The disk is full.", "服务未能启动：磁盘已满。"),
        ("the input is damaged: the disk is full.", "输入已损坏：磁盘已满。"),
        ("3 of 4", "4 中的 3"),
        ("a.wav: The disk is full.", "a.wav：磁盘已满。"),
        ("`input.audio` is missing.", "`input.audio` 缺失。"),
        ("A newer server says this. Free some space.", "A newer server says this. 请清理空间。"),
        ("The end of the road", "The end of the road"),
    ],
)
def test_sentences(english, expected):
    assert translate(english) == expected


@pytest.mark.parametrize(
    "name", ["audio", "Mr. Smith.wav", "{path} %s \\1", "3 of 4", "会议 录音.m4a", "a, audio"]
)
def test_users_text_stays_as_it_is(name):
    assert translate(f"Saved {name}. Free some space.") == f"已保存 {name}。请清理空间。"
    assert translate(f"{name} is damaged: the disk is full.") == f"{name} 已损坏：磁盘已满。"


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        (
            "The preset is cpu, so the model would run without the NPU.",
            "预设为 cpu，因此模型将不使用 NPU 运行。",
        ),
        (
            "910B3 (logical 0, card 4, chip 0, physical 8) reports the health Critical.",
            "910B3（逻辑 ID 0，卡 4，芯片 0，物理 ID 8） 的健康状态为 Critical。",
        ),
        (
            "Invalid value for '--port': 'x' is not a valid integer.",
            "'--port' 的值无效：'x' 不是整数。",
        ),
        (
            "Cannot read the key file /a b/k: Is a directory.",
            "无法读取密钥文件 /a b/k：是一个目录。",
        ),
        ('added "the disk is full, try again"', "多读了“the disk is full, try again”"),
        (
            "Expected 'a', got 'Box 1: full. The disk is full.'.",
            "应为 'a'，实际为 'Box 1: full. The disk is full.'。",
        ),
        ("unpack requires a buffer of 4 bytes", "unpack requires a buffer of 4 bytes"),
    ],
)
def test_the_right_one_of_many_templates(english, expected):
    assert chinese().translate(english) == expected


@given(st.text(st.sampled_from(" .:,;?{}\n\tab中"), max_size=60))
def test_unknown_text_is_unchanged(text):
    assert translate(text) == text


@pytest.mark.parametrize("piece", ["Error: ", "a is b. ", "x of ", "a: b; c, d and ", "Use "])
def test_the_work_is_bounded(piece, monkeypatch):
    tried = []
    values_in = Template.values_in
    monkeypatch.setattr(Template, "values_in", lambda *pair: tried.append(1) or values_in(*pair))
    monkeypatch.setattr("omni_ascend.translation.matching._MOST_SEARCHES", 50)
    assert chinese().translate("\n".join([piece * 100] * 20)).count("\n") == 19
    assert 0 < len(tried) <= 50 * 2 * len(chinese().matcher.templates)

"""A message keeps its template, in our code and over the network, and is translated by it."""

import copy
import json
import logging
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.cli.serving import _logged
from omni_ascend.errors import MediaError
from omni_ascend.phrases import Phrase, joined, phrase, warn_program
from omni_ascend.protocol.failures import error_body, rebuild
from omni_ascend.translation.catalogue import COMPILED, Catalogue, chinese
from omni_ascend.translation.filling import Translator
from omni_ascend.translation.matching import Template
from omni_ascend.translation.templates import PLACEHOLDER, divided, fill

translate = Translator(
    {
        "The disk is full.": "磁盘已满。",
        "Free some space.": "请清理空间。",
        "audio": "音频",
        "Saved {path}.": "已保存 {path}。",
        "{path} is missing.": "缺少 {path}。",
        "Cannot read {path}: {why}.": "无法读取 {path}：{why!t}。",
        "It stops.": "即将停止。",
        "It stops in {seconds} s.": "将在 {seconds} 秒后停止。",
    }
).translate
PATHS = ["01. 会议/x", "Dr. Who. The disk is full.", "a: b; c", "{path} {0} %s", "audio", "a\nb"]
texts = st.text(st.sampled_from(" .:,;?{}\n\tAab中"), max_size=30)


@pytest.fixture
def no_guessing(monkeypatch):
    monkeypatch.setattr(Template, "values_in", lambda *_: None)


def saved(path):
    return phrase("Saved {path}.", path=path)


def over_the_network(error, **changes):
    details = json.loads(json.dumps(error_body(error)))["error"] | changes
    return rebuild(details["type"], details["code"], details)


def test_a_phrase_is_what_format_gives():
    template, values = "{{{a!r}}} {b:,} {c:.1%} {a}", {"a": Path("x"), "b": 1000, "c": 0.5}
    assert phrase(template, **values) == template.format(**values)


@given(texts, texts, texts)
def test_it_is_cut_and_joined_as_a_string_is(a, b, c):
    made, plain = phrase(" {a}. {b}", a=a, b=phrase("{b}.", b=b)), f" {a}. {b}."
    for change in (
        lambda text: text.strip(),
        lambda text: text.strip(c),
        lambda text: text.rstrip(c),
        lambda text: text.removesuffix("."),
        lambda text: c + text + c,
        lambda text: joined(c, [text, a, text]),
    ):
        assert change(made) == change(plain)
    assert translate(made) == plain


@given(texts)
def test_dividing_loses_nothing(text):
    assert "".join(divided(text)) == text


@pytest.mark.parametrize("path", PATHS)
def test_no_value_misleads(no_guessing, path):
    error = MediaError(saved(path), "Free some space.")
    whole = f"已保存 {path}。请清理空间。"
    for same in (error, over_the_network(error), pickle.loads(pickle.dumps(error))):
        assert translate(str(same)) == whole
    assert translate(copy.deepcopy(error.cause) + " Free some space.") == whole
    assert translate(phrase("{a} Free some space.", a=error.cause)) == whole
    assert translate(joined("\n  ", [saved(path), saved(1)])) == f"已保存 {path}。\n  已保存 1。"
    inner = phrase("{path} is missing.", path=path).removesuffix(".")
    outer = phrase("Cannot read {path}: {why}.", path=path, why=inner)
    assert translate(outer) == f"无法读取 {path}：缺少 {path}。"
    record = logging.makeLogRecord({"msg": "Saved %s.", "args": (path,)})
    assert translate(_logged(record)) == f"已保存 {path}。"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (phrase("It stops{when}.", when=""), "即将停止。"),
        (phrase("It stops{when}.", when=phrase(" in {s:.0f} s", s=3.2)), "将在 3 秒后停止。"),
        (phrase("{path} {state}.", path="01. a", state="is missing"), "缺少 01. a。"),
        (phrase("{path}: {error}", path="audio", error=saved("x")), "audio：已保存 x。"),
        (phrase("Cannot read {a}: {b}.", a="x", b="the disk is full"), "无法读取 x：磁盘已满。"),
        (phrase("A new one of {a}. Saved {b}.", a=1, b=2), "A new one of 1. 已保存 2。"),
    ],
)
def test_messages_that_are_put_together(no_guessing, message, expected):
    assert translate(message) == expected


def test_every_template_of_the_catalogue_takes_a_path_with_full_stops(no_guessing):
    with COMPILED.open("rb") as file:
        messages = Catalogue(file).messages()
    for english, translation in messages.items():
        names = [name for name, _ in PLACEHOLDER.findall(english)]
        if names:
            values = {name: f"0{number}. 会议/x" for number, name in enumerate(names)}
            parts = PLACEHOLDER.split(english)
            holes = zip(parts[1::3], parts[3::3], strict=True)
            rest = [part for name, words in holes for part in ((name, values[name]), words)]
            result = chinese().translate(Phrase.of([parts[0], *rest]))
            assert result.rstrip("。") == fill(translation, values).rstrip("。"), english


def test_the_wording_is_sent_beside_the_text():
    details = error_body(MediaError(saved("a"), "Free some space."))["error"]
    assert details["message"] == "Saved a. Free some space."
    assert details["wording"] == {"cause": ["Saved ", {"path": "a"}, "."]}


def nested(depth):
    return [{"a": nested(depth - 1)}] if depth else "Saved a."


@pytest.mark.parametrize(
    "cause",
    [None, 7, [7], [{}], [{"a": 1}], ["Saved ", {"path": "b"}, "."], nested(50), [""] * 10_000],
    ids=range(8),
)
def test_a_wording_that_is_absent_wrong_or_huge_leaves_the_plain_text(cause):
    for wording in (cause, {"cause": cause}):
        error = over_the_network(MediaError("Saved a."), wording=wording)
        assert type(error.cause) is str
        assert translate(error.cause) == "已保存 a。"


def test_a_servers_template_is_never_formatted():
    text = "{a.__class__} {0} {a:>999999999} "
    error = over_the_network(MediaError(text + "x"), wording={"cause": [text, {"a": "x"}]})
    assert isinstance(error.cause, Phrase)
    assert translate(error.cause) == text + "x"


def test_a_python_warning_is_a_plain_string_that_keeps_its_phrase():
    text = phrase("Cannot read {path}.", path="a")
    with pytest.warns(UnicodeWarning) as caught:
        warn_program(text, UnicodeWarning)
    (plain,) = caught[0].message.args
    assert (type(plain), plain) == (str, text) and caught[0].message.phrase is text

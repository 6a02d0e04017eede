import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.protocol.events import Done, TextDelta
from omni_ascend.protocol.tools.mending import mended_json
from omni_ascend.protocol.tools.offers import ReplyRules, Tool
from omni_ascend.protocol.tools.replies import MarkupFilter, parse_reply, was_cut_short
from omni_ascend.protocol.turn import Turn

RULES = ReplyRules((Tool("f"),))
JSON = ReplyRules(json_schema={})
BODY = '{"name": "f", "arguments": {"a": 1}}'
SLIPS = {
    '{"a": " x\ny\n"}': {"a": " x\ny\n"},
    '{"a": {"b": 1}': {"a": {"b": 1}},
    '{"a": "b"': {"a": "b"},
    '{"a": 1}}': {"a": 1},
    '{"a": 1}\nThat is all, see [1].': {"a": 1},
    'Sure:\n```json\n{"a": 1,}\n```': {"a": 1},
    '```json\n{"a": [1, 2,]}': {"a": [1, 2]},
    '{"a": "```x```",}': {"a": "```x```"},
    """{'a': 'it\\'s "b"', 'c': True, 'd': None}""": {"a": 'it\'s "b"', "c": True, "d": None},
    "{a: 1, 城市: 2.50}": {"a": 1, "城市": 2.5},
    '{"a": 1\n"b": ""}': {"a": 1, "b": ""},
    '{"a": 1, // one\n /* two */ "b": "//"}': {"a": 1, "b": "//"},
    '{“a”：“b，c”，"d": 1}': {"a": "b，c", "d": 1},
    r'{"a": "\d+"}': {"a": r"\d+"},
}


def streamed(reply, rules=RULES):
    markup = MarkupFilter(rules)
    passed = "".join(event.text for each in reply for event in markup.take(TextDelta(each)))
    return passed, parse_reply(markup.held, rules)


@pytest.mark.parametrize("written", SLIPS)
def test_a_slip_with_one_reading_is_mended_unless_the_reply_was_cut(written):
    assert json.loads(parse_reply(written, JSON).text) == SLIPS[written]
    assert parse_reply(written, JSON, may_mend=False).flaw


@pytest.mark.parametrize(
    "written",
    [
        '{"a": }', '{"a"}', '{"a": 1, "b"', '{"a": "unfinished', '{"a": 1,', '{"a": [1, 2', "{",
        '{"a": tru}', '{"a": Oslo}', '{"a": 1,000}', '{"a": [1, ...]}', '{"a": 1 + 2}',
        '{"a": 1}, "b": 2}', '{"a": 1} b: 2}', '{"a": 1} or {"a": 2}', '{"a": 1, "a": 2,}',
        '{"a": "he said "no" twice"}', r'{"a": "C:\dir\new"}', '{"a": [1, "b": 2]}',
        '{"a", "b"}', '{"a": [1,, 2]}', '{"a":, "b"}', "{:}",
    ],
)  # fmt: skip
def test_nothing_is_guessed(written):
    assert parse_reply(written, JSON).flaw


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text(max_size=3), VALUES, min_size=1, max_size=3))
def test_mending_changes_no_value(value):
    text = json.dumps(value, ensure_ascii=False)
    for slip in (text[:-1], text + "}", text[:-1] + ",}"):
        assert json.loads(mended_json(slip)) == value


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        (BODY, 1),
        (f"{BODY}\n</tool_call>\n<tool_call>{BODY}</tool_call>", 2),
        (f"\n```json\n{BODY}\n```", 1),
        (BODY.replace('"', "'"), 1),
        (BODY.replace("arguments", "parameters"), 1),
        (f"<tool_call>```json\n{BODY}\n```</tool_call>", 1),
        (f"<tool_call>{BODY} I will wait.", 1),
        (f"<tool_call>[{BODY}, {BODY}]</tool_call>", 2),
    ],
)
def test_a_call_in_the_wrong_wrapping_is_a_call_and_none_of_it_is_shown(reply, count):
    passed, parsed = streamed(reply)
    assert (passed + parsed.text, parsed.calls) == ("", [("f", '{"a": 1}')] * count)


@pytest.mark.parametrize(
    "reply", [BODY.replace('"f"', '"g"'), '{"name": "f", "age": 3}', f"Write {BODY}", "```", " "]
)
def test_other_text_stays_text(reply):
    passed, parsed = streamed(reply)
    assert (passed + parsed.text, parsed.calls) == (reply, [])


def test_a_demanded_call_may_follow_a_sentence():
    assert streamed(f"Calling: {BODY}", ReplyRules(RULES.tools, must_call=True))[1].calls


def test_a_call_that_broke_off_before_its_arguments_is_none():
    assert parse_reply('<tool_call>{"name": "f"', RULES).flaw


def test_a_limit_cuts_a_reply_short_and_so_may_a_stop_string():
    plain, stopping = Turn(()), Turn((), stops=("9",))
    assert was_cut_short(Done("{}", finish_reason="length"), plain)
    assert was_cut_short(Done('{"a": 1'), stopping)
    assert not was_cut_short(Done('{"a": 1'), plain) and not was_cut_short(Done("{}"), stopping)

import json
import random

import pytest

from omni_ascend.protocol.events import AudioDelta, Done, TextDelta, ThoughtDelta
from omni_ascend.protocol.prompt import render
from omni_ascend.protocol.tokens import TOOL_TAG, TOOL_TAGS, Vocabulary
from omni_ascend.protocol.tools.offers import (
    ReplyRules,
    Tool,
    ToolCall,
    calling_message,
    results_message,
)
from omni_ascend.protocol.tools.replies import MarkupFilter, parse_reply
from omni_ascend.protocol.turn import Text, Turn, reply_message

RULES = ReplyRules((Tool("f"),))
CALL = '<tool_call>\n{"name": "f", "arguments": {"a": "北京"}}\n</tool_call>'
MADE = ("f", '{"a": "北京"}')
SCRAPS = [*TOOL_TAGS, "<", "</", "<tool_", "call>", "tool_call>", "a", "\n", '"', "{}", CALL]


def scraps(rng):
    return "".join(rng.choices(SCRAPS, k=rng.randrange(8)))


@pytest.mark.parametrize("rules", [RULES, ReplyRules()])
def test_no_tag_gets_through_wherever_the_deltas_are_cut(rules):
    rng = random.Random(0)
    for _ in range(2000):
        text = scraps(rng)
        cuts = sorted(rng.choices(range(len(text) + 1), k=4))
        markup = MarkupFilter(rules)
        deltas = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        passed = "".join(event.text for each in deltas for event in markup.take(TextDelta(each)))
        shown = passed + parse_reply(markup.held, rules).text
        assert not TOOL_TAG.search(shown), text
        assert shown == text or TOOL_TAG.search(text)


def test_no_text_of_a_client_adds_a_tag_to_the_prompt():
    rng = random.Random(0)
    for _ in range(500):
        call = ToolCall("1", scraps(rng), rng.choice([scraps(rng), json.dumps([scraps(rng)])]))
        calling = calling_message([Text(scraps(rng))], [call])
        turn = Turn((calling, results_message([[Text(scraps(rng))]])), scraps(rng))
        assert TOOL_TAG.findall(render(turn, Vocabulary())) == list(TOOL_TAGS)


def test_sound_waits_while_a_tag_may_be_starting_and_ends_at_one():
    markup, sound = MarkupFilter(RULES), AudioDelta(b"1234")
    events = [TextDelta("a <"), sound, TextDelta("3 <tool"), TextDelta("s"), TextDelta(CALL), sound]
    assert [list(markup.take(event)) for event in [*events, Done("")]] == [
        [TextDelta("a ")], [], [TextDelta("<3 ")], [TextDelta("<tools"), sound], [], [], [],
    ]  # fmt: skip
    assert [notice.reason for notice in markup.warnings("")] == ["speech_incomplete"]


@pytest.mark.parametrize("said", ["", "Wait.\n", "Wait.\n\n"])
def test_a_call_comes_back_as_the_model_wrote_it(said):
    respelt = ToolCall("1", "f", json.dumps({"a": "北京"}, separators=(",", ":")))
    assert calling_message([Text(said)], [respelt]) == reply_message(said + CALL)


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        (f"{CALL}\n{CALL}<tool_response>made up</tool_response>", [MADE, MADE]),
        (CALL.removesuffix("</tool_call>"), [MADE]),
        ('<tool_call>{"name": "f"}</tool_call>', [("f", "{}")]),
        ('<tool_call>{"name": "f", "arguments": "{}"}</tool_call>', [("f", "{}")]),
        (CALL.replace("北京", "</tool_call>"), [("f", '{"a": "</tool_call>"}')]),
    ],
)
def test_calls_are_read_as_models_write_them(reply, calls):
    assert parse_reply(reply, RULES).calls == calls
    assert parse_reply(reply, ReplyRules(RULES.tools, parallel=False)).calls == calls[:1]


@pytest.mark.parametrize(
    "reply",
    [
        CALL[:30],
        CALL.replace("arguments", "values"),
        CALL.replace('"北京"', "NaN"),
        CALL.replace("北京", "\\ud800"),
        CALL + CALL.replace('"f"', '"g"'),
        "<tool_call>[]",
        "<tool_call>" + "[" * 100_000,
    ],
    ids=range(7),
)
def test_one_flawed_call_spoils_the_reply(reply):
    parsed = parse_reply(reply, RULES)
    assert (parsed.calls, parsed.flaw.reason) == ([], "invalid_tool_call")


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (' {"a": "```"}\n', '{"a": "```"}'),
        ('Sure:\n```JSON\n{"a": 1}\n```\nAnything else?', '{"a": 1}'),
        ('Here it is: {"a": 1}', '{"a": 1}'),
        ('{"a": {"b": 1}', '{"a": {"b": 1}}'),
        ('{"a": {"b": 1', ""),
        ('[{"a": 1}', ""),
        ('{"a": 1e999}', ""),
        ("[1]", ""),
        ("", ""),
    ],
)
def test_only_a_whole_object_passes_for_json(reply, text):
    parsed = parse_reply(reply, ReplyRules(json_schema={}))
    assert (parsed.text, bool(parsed.flaw)) == (text, not text)


def test_other_events_and_a_deltas_figures_pass_the_filter():
    events = [ThoughtDelta("<tool_call>"), TextDelta("a", {"n": 1})]
    markup = MarkupFilter(RULES)
    assert [each for event in events for each in markup.take(event)] == events

"""Inputs that are costly to read get the right result. scripts/bench_stalls.py times them."""

import asyncio
import json
import random
import threading

import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.answering.schema_process import SchemaReport, SchemaWorker
from omni_ascend.gateway.limits.decoder import Decoder
from omni_ascend.gateway.openai.tool_echo import describe_tools
from omni_ascend.gateway.page.markdown import blocks_of
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.transport.request_body import parse_message
from omni_ascend.protocol import wire
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.history import fit_context
from omni_ascend.protocol.plan import Capabilities, check_system, plan_turn
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.tools.offers import ToolCall, calling_message
from omni_ascend.protocol.turn import Message, Text, Turn
from omni_ascend.settings import Settings
from tests.support.coroutines import run

A, B = Caller("a"), Caller("b")
WIDE_RANGES = "(?i)" + "".join(f"[{chr(0x100 + at)}-\uffff]" for at in range(5000))


class Metered(Vocabulary):
    read = 0

    def count_plain(self, text):
        self.read += len(text)
        return super().count_plain(text)


def asking(text, **fields):
    return Turn((Message("user", (Text(text),)),), **fields)


@pytest.mark.parametrize(
    "refuse",
    [
        lambda text, engine: plan_turn(asking(text), engine),
        lambda text, engine: plan_turn(asking("Hi", guide=text), engine),
        lambda text, engine: check_system(text, "turn_based", engine),
    ],
    ids=["message", "tools", "system"],
)
@pytest.mark.parametrize(
    ("start", "rest", "said"),
    [
        (0, " ", "has 200000\\d characters, but the context takes at most 262144"),
        (0, "a", "about 5000\\d\\d tokens"),
        (100_000, "1", "about 16384 tokens"),
        (300_000, "1", "at most 262144"),
    ],
)
def test_a_huge_text_is_refused_after_a_bounded_count(refuse, start, rest, said):
    engine = Capabilities(Metered(), 8192, "A")
    with pytest.raises(RefusedError, match=said) as refused:
        refuse((" " * start).ljust(2_000_000, rest), engine)
    assert refused.value.reason == "context_exceeded"
    assert engine.vocabulary.read < 300_000


def test_fitting_blames_the_characters_when_the_tokens_would_fit():
    with pytest.raises(RefusedError, match="has 300001 characters"):
        fit_context(asking(" " * 300_000 + "?"), Capabilities(Vocabulary(), 8192, "A"))


def test_a_long_text_of_few_tokens_is_taken():
    plan = plan_turn(asking(("word" + " " * 96) * 2600), Capabilities(Vocabulary(), 8192, "A"))
    assert 5200 < plan.prompt_tokens < 5300


@pytest.mark.parametrize(
    ("arguments", "is_parsed"),
    [
        (json.dumps([[]] * 1000), True),
        (json.dumps({"file": "[]," * 200_000}), True),
        (json.dumps([0] * 10_000), True),
        (json.dumps([0] * 10_001), False),
        (json.dumps([[]] * 60_000), False),
        ("9" * 501, False),
    ],
    ids=[
        "some lists",
        "a long string",
        "the most",
        "one more",
        "a flood of lists",
        "an endless number",
    ],
)
def test_arguments_that_are_costly_to_parse_stay_whole_as_text(arguments, is_parsed):
    [part] = calling_message([], [ToolCall("id", "f", arguments)]).parts
    written = json.loads(part.text.splitlines()[1])["arguments"]
    assert written == (json.loads(arguments) if is_parsed else arguments)


@pytest.mark.parametrize("value", [None, [[], {}], {"a" * 900: ["b" * 900, 1.5]}, "温" * 900])
def test_the_least_size_of_json_is_close_to_its_characters(value):
    assert 0 <= len(json.dumps(value, ensure_ascii=False)) - wire.least_size(value) < 12


@pytest.mark.parametrize(("letter", "is_echoed"), [("a", True), ("温", False)])
def test_the_limit_on_echoed_tools_is_in_bytes(letter, is_echoed):
    request = Fields({"tools": [{"name": "f", "description": letter * 500_000}]})
    assert bool(describe_tools(request, [], [])["tools"]) == is_echoed


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_values_are_counted_alike_wherever_a_slice_ends(monkeypatch, size):
    monkeypatch.setattr(wire, "_SLICE_CHARACTERS", size)
    choose = random.Random(size).choices
    for count in range(1, 40):
        strings = ["".join(choose('\\\\",[{\n', k=8)) for _ in range(count)]
        assert wire.count_values(json.dumps(strings)) == count


@run
async def test_a_large_message_is_parsed_and_an_endless_number_refused(tmp_path):
    fields = await parse_message(
        json.dumps({"a": "x" * 2**21, "n": 10**499}), Settings(home=tmp_path)
    )
    assert fields.values == {"a": "x" * 2**21, "n": 10**499}
    with pytest.raises(RefusedError, match="more than 6000000 backslashes"):
        await parse_message(json.dumps({"a": "\n" * 6_000_001}), Settings(home=tmp_path))
    with pytest.raises(RefusedError, match="more than 500 digits"):
        await parse_message(json.dumps({"n": 10**500}), Settings(home=tmp_path))


@pytest.mark.parametrize("opening", [">" * 90, "> - " * 30])
def test_markdown_that_is_too_intricate_stays_whole_as_text(opening):
    text = opening + "a" + "\na" * 32_000
    assert blocks_of(text) == [{"tag": "div", "children": [text], "line": 0}]


def test_the_longest_ordinary_markdown_keeps_its_form():
    section = "## Step\n\n> Mind **this**.\n\n- One `a`\n  - Two [b](https://example.com)\n\n"
    count = 65_536 // len(section)
    assert [block["tag"] for block in blocks_of(section * count)] == [
        "h2",
        "blockquote",
        "ul",
    ] * count


@run
async def test_one_caller_cannot_fill_the_decoder():
    decoder, gate = Decoder(2), threading.Event()
    slow = [asyncio.create_task(decoder.run(A, gate.wait)) for _ in range(3)]
    await asyncio.sleep(0)
    try:
        assert await asyncio.wait_for(decoder.run(B, lambda: "served"), 60) == "served"
    finally:
        gate.set()
    assert await asyncio.gather(*slow) == [True] * 3


@run
async def test_one_process_serves_all_schemas_until_one_takes_too_long():
    worker, number = SchemaWorker(), {"type": "integer"}
    good, bad = await worker.read(A, [number, {"pattern": "("}])
    assert (good, bad) == (SchemaReport(), SchemaReport(skipped=("pattern",)))
    first = worker._process
    found = await worker.conform(B, [(number, 1), (number, "好")])
    assert found == [(None, None), ("at $, '好' is not of type 'integer'", None)]
    assert worker._process is first

    [slow], bystander = await asyncio.gather(
        worker.read(A, [{"pattern": WIDE_RANGES}]), worker.read(B, [number])
    )
    assert "cannot be read within 2 s" in slow.problem
    assert bystander == [SchemaReport()]
    assert first.poll() is not None
    worker.stop()

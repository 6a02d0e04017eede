"""Which call the model takes each result for."""

import pytest

from omni_ascend.gateway.openai.tool_messages import ToolUse, with_tool_use
from omni_ascend.protocol.tools.offers import ToolCall, tool_balance
from omni_ascend.protocol.turn import Message, Text

CALLS = tuple(ToolCall(name, "f", f'"{name}"') for name in "abc")
MISSING = "No result has come yet."


@pytest.mark.parametrize(
    ("answered", "read"),
    [
        ("cab", ["A", "B", "C"]),
        ("b", [MISSING, 'The result of f("b"): B', MISSING]),
        ("xca", ['The result of f("a"): A', MISSING, 'The result of f("c"): C', "X"]),
        ("xyz", ["X", "Y", "Z"]),
    ],
)
def test_results_name_their_calls_only_where_order_would_mislead(answered, read):
    results = [Message("user", (Text(name.upper()),)) for name in answered]
    uses = [ToolUse(CALLS), *(ToolUse(answers=name) for name in answered)]
    _, message = with_tool_use([Message("assistant", ()), *results], uses)
    words = " ".join(part.text for part in message.parts).replace("<tool_response>", "")
    assert [each.strip() for each in words.split("</tool_response>")[:-1]] == read
    assert tool_balance(message) == -len(answered)

import pytest

from tests.gateway.openai.calls import ask, client_of
from tests.support.behaviours import ask_for

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "get_time", "parameters": CITY}}]
SPOKEN = {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "pcm16"}}


@pytest.mark.parametrize("form", [{}, SPOKEN], ids=["written", "spoken"])
def test_a_call_passes_the_engine_and_is_neither_shown_nor_heard(served, form):
    request = ask(ask_for(served, "tool-call"))
    with client_of(served) as client:
        chunks = list(client.chat.completions.create(**request, **form, tools=TOOLS, stream=True))
    deltas = [chunk.choices[0].delta for chunk in chunks]
    (call,) = (call.function for delta in deltas for call in delta.tool_calls or ())
    assert (call.name, call.arguments) == ("get_time", '{"city": "Xi\'an"}')
    assert chunks[-1].choices[0].finish_reason == "tool_calls"
    audio = [delta.to_dict().get("audio", {}) for delta in deltas]
    assert not any(delta.content for delta in deltas)
    assert not any(each.get("data") or each.get("transcript") for each in audio)


def test_the_result_goes_into_the_session_that_made_the_call(served):
    request = ask(ask_for(served, "tool-call")) | {"tools": TOOLS}
    with client_of(served) as client:
        first = client.chat.completions.create(**request)
        calling = first.choices[0].message
        result = {"role": "tool", "tool_call_id": calling.tool_calls[0].id, "content": "noon"}
        request["messages"] += [calling, result]
        second = client.chat.completions.create(**request)
    assert second.usage.prompt_tokens_details.cached_tokens > first.usage.total_tokens

"""/v1/responses through the `openai` package, with every answer held to its types."""

import json
import re

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from omni_ascend.gateway.responses.draft import ResponseDraft
from omni_ascend.protocol.events import Done, Logprob, TextDelta, ThoughtDelta
from tests.gateway.openai.calls import IGNORED, b64, client_of, refused, strict
from tests.gateway.openai.test_tools import CITY, Place, call, prompt, says
from tests.support.samples import audio_bytes, image_bytes, picture, tone
from tests.support.serving import start_serve

ROUTE = "/v1/responses"
EVENTS = TypeAdapter(ResponseStreamEvent)
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}


def create(client, given="Hi", **fields):
    raw = client.responses.with_raw_response.create(model="gpt-5", input=given, **fields)
    return strict(Response, raw.http_response.text)


def streamed(served, given="Hi", **fields):
    answer = served.post(ROUTE, {"input": given, "stream": True, **fields})
    *blocks, rest = answer.content.decode().split("\n\n")
    assert not rest, rest
    events = []
    for number, block in enumerate(blocks):
        name, data = re.fullmatch("event: (.*)\ndata: (.*)", block).groups()
        events.append(event := EVENTS.validate_json(data, strict=True))
        assert (event.type, event.sequence_number) == (name, number)
    return events


def kinds(events):
    names = [event.type.removeprefix("response.") for event in events]
    return [name for at, name in enumerate(names) if name not in names[at - 1 : at]]


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def png(side, **fields):
    data = b64(image_bytes(picture(side, side)))
    return {"type": "input_image", "image_url": f"data:image/png;base64,{data}", **fields}


def test_a_whole_response_has_its_text_its_usage_and_its_settings(client):
    given = [{"role": "developer", "content": "Be kind"}, {"role": "user", "content": "Why?"}]
    response = create(client, given, instructions="Be brief", metadata={"tag": "7"})
    assert 'text "Why?". System prompt "Be brief Be kind"' in response.output_text
    assert (response.status, response.instructions) == ("completed", "Be brief")
    assert response.metadata == {"tag": "7"} and "simulated" in response.model
    usage = response.usage
    assert usage.total_tokens == usage.input_tokens + usage.output_tokens > usage.input_tokens > 0


def test_a_stream_has_every_event_in_order(served):
    served.script(says("Let me look at the sky.\n" + call(city="北京")))
    events = streamed(served, tools=[WEATHER])
    assert kinds(events) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "output_item.added"),
        *("function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        "completed",
    ]
    done = events[-1].response
    assert [event.item for event in events if event.type.endswith("item.done")] == done.output
    deltas = "".join(event.delta for event in events if event.type.endswith(".delta"))
    assert deltas == done.output_text + '{"city": "北京"}'
    assert (events[0].response.output, events[2].item.content, events[3].part.text) == ([], [], "")


def test_pictures_sound_and_files_reach_the_model(served, client):
    sound = {"type": "input_audio", "input_audio": {"data": b64(audio_bytes(tone(1)))}}
    file = {"type": "input_file", "filename": "a.txt", "file_data": b64("明天下雨".encode())}
    create(client, user(png(900), png(800, detail="low"), sound, file))
    heard = served.journal()[-1]["heard"]
    assert re.search(r"(?s)900x900 in \d slices.*448x448, audio 1.0 s at 440 Hz.*明天下雨", heard)


@pytest.mark.parametrize("way", ["items", "references", "previous"])
def test_a_tool_loop_goes_on_in_the_engines_context(served, client, way):
    written = f"Looking.\n{call(city='Oslo')}\n{call(city='Rome')}"
    served.script(says("Cold and warm.", "tool_response"), says(written))
    first = create(client, "Weather?", tools=[WEATHER])
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": output}
        for item, output in zip(first.output[:0:-1], ["warm", "cold"], strict=True)
    ]
    earlier = [item.to_dict() for item in first.output]
    if way == "references":
        earlier = [{"type": "item_reference", "id": item.id} for item in first.output]
    fields = {"input": [{"role": "user", "content": "Weather?"}, *earlier, *results]}
    if way == "previous":
        fields = {"input": results, "previous_response_id": first.id}
    answer = served.post(ROUTE, {"tools": [WEATHER], **fields})
    second = strict(Response, answer.text)
    assert second.output_text == "Cold and warm." and IGNORED not in answer.headers
    assert re.search(r"(?s)Weather.*Looking.*Oslo.*Rome.*>\ncold\n<.*>\nwarm\n<", prompt(served))
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens


def test_the_helpers_stream_text_run_a_tool_and_parse(served, client):
    served.script(says(call("Place", city="Oslo"), "Call"), says('{"city": "Rome"}', "Where"))
    with client.responses.stream(model="any", input="Hi") as stream:
        text = "".join(event.delta for event in stream if event.type.endswith("text.delta"))
        assert text == stream.get_final_response().output_text and '"Hi"' in text
    asked = {"model": "any", "input": "Where?", "text_format": Place}
    assert client.responses.parse(**asked).output_parsed == Place(city="Rome")
    with client.responses.stream(**asked) as stream:
        assert stream.get_final_response().output_parsed == Place(city="Rome")
    tools = [openai.pydantic_function_tool(Place)]
    with client.responses.stream(model="any", input="Call", tools=tools) as stream:
        [calling] = stream.get_final_response().output
    assert calling.parsed_arguments == Place(city="Oslo")
    result = {"type": "function_call_output", "call_id": calling.call_id, "output": "Where else?"}
    again = client.responses.parse(**asked | {"input": [*user(), calling, result]}, tools=tools)
    assert again.output_parsed == Place(city="Rome")


@pytest.mark.parametrize(
    "choice",
    [
        "required",
        {"type": "function", "name": "weather"},
        {
            "type": "allowed_tools",
            "mode": "required",
            "tools": [{"type": "function", "name": "weather"}],
        },
    ],
)
def test_a_demanded_call_is_asked_for_and_the_choice_repeated(served, client, choice):
    served.script(says(call(city="Oslo")))
    response = create(client, tools=[WEATHER], tool_choice=choice)
    assert "must call" in prompt(served) and response.to_dict()["tool_choice"] == choice


def test_a_limit_and_a_loop_are_told_apart(served):
    cut = streamed(served, max_output_tokens=3)[-1]
    assert (cut.type, cut.response.usage.output_tokens) == ("response.incomplete", 3)
    assert cut.response.incomplete_details.reason == "max_output_tokens"
    served.script({"say": "and so on ", "repeat": 200})
    looped = streamed(served)[-1].response
    assert (looped.status, looped.incomplete_details) == ("failed", None)
    assert looped.warnings[0]["reason"] == "degenerate_output"


def test_a_failure_keeps_its_status_or_else_ends_the_stream(served, client):
    served.script(says("Wait. " + call("unknown")))
    error, failed = streamed(served, tools=[WEATHER])[-2:]
    assert (error.code, failed.response.status) == ("invalid_tool_call", "failed")
    refused(client.responses.retrieve, failed.response.id, status=404)
    with pytest.raises(openai.APIError, match="no usable reply"):
        list(client.responses.create(input="Hi", tools=[WEATHER], stream=True))
    served.script(says("No JSON."))
    early = {"input": "Hi", "text": {"format": {"type": "json_object"}}, "stream": True}
    assert refused(client.responses.create, **early, status=502).code == "invalid_json_reply"


@pytest.mark.parametrize("length", [2000, 100_000])
def test_old_exchanges_give_way_only_if_that_is_asked_for(served, client, length):
    given = [{"role": "system", "content": "Stay"}]
    for letter in "abcdef":
        given += [{"role": "user", "content": letter * length}]
        given += [{"role": "assistant", "content": "OK"}]
    given += [{"role": "user", "content": "Last"}]
    assert "context_length_exceeded" in refused(create, client, given).message
    response = create(client, given, truncation="auto")
    assert "Stay" in prompt(served) and "aaa" not in prompt(served)
    assert response.warnings[0]["reason"] == "history_trimmed"
    create(client, "More", previous_response_id=response.id)
    assert re.search("(?s)Stay.*Last.*More", prompt(served))


def test_a_response_is_kept_until_it_is_deleted_and_its_instructions_are_not_inherited(client):
    first = create(client, instructions="Be brief")
    second = create(client, previous_response_id=first.id)
    assert "1 earlier turn" in second.output_text and "Be brief" not in second.output_text
    assert client.responses.retrieve(first.id).to_dict() == first.to_dict()
    assert refused(client.responses.retrieve, first.id, stream=True).param == "stream"
    client.responses.delete(first.id)
    for gone in (first, create(client, store=False)):
        check_not_kept(client, gone)
    assert "2 earlier turns" in create(client, previous_response_id=second.id).output_text


def check_not_kept(client, response):
    refused(client.responses.retrieve, response.id, status=404)
    refused(client.responses.delete, response.id, status=404)
    error = refused(create, client, previous_response_id=response.id)
    assert error.code == "previous_response_not_found"
    error = refused(create, client, [{"id": response.output[0].id}, *user()], status=404)
    assert (error.code, error.param) == ("item_not_found", "input[0].id")


def test_callers_share_the_budget_and_nothing_else(tmp_path):
    def sound(seconds):
        return user(
            {"type": "input_audio", "input_audio": {"data": b64(audio_bytes(tone(seconds)))}}
        )

    with start_serve(tmp_path, "--max-responses-mb", 1, "--api-key", "sk-test") as served:
        keys = [served.cli("keys", "add", name).stdout.strip() for name in ("small", "large")]
        small, large = (client_of(served).with_options(api_key=key) for key in keys)
        mine = create(small)
        check_not_kept(large, mine)
        oldest, newest = create(large, sound(10)), create(large, sound(10))
        check_not_kept(large, oldest)
        huge = create(large, sound(20))
        assert not huge.store and "--max-responses-mb" in huge.warnings[0]["message"]
        assert large.responses.retrieve(newest.id).store and small.responses.retrieve(mine.id).store


def test_what_a_coding_agent_sends_is_answered_and_what_we_lack_is_named(served):
    hosted = [{"type": "web_search"}, {"type": "namespace", "name": "n", "tools": [WEATHER]}]
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"}
    answer = served.post(
        ROUTE,
        {
            "input": [thought, {"role": "user", "content": "Hi", "nmae": "x"}],
            "tools": [WEATHER, *hosted],
            "include": ["reasoning.encrypted_content"],
            "reasoning": {"effort": "high", "summary": "auto"},
            "text": {"verbosity": "low"},
            "temperature": 0.5,
            "store": False,
        },
    )
    assert [tool.name for tool in strict(Response, answer.text).tools] == ["weather"]
    assert answer.headers[IGNORED].split(", ") == [
        *("include", "input[].nmae", "reasoning.effort", "reasoning.summary", "temperature"),
        *("text.verbosity", "tools[1]", "tools[2]"),
    ]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"input": []}, "input"),
        ({"input": 7}, "input"),
        ({"input": [{"id": "x"}] * 10_001}, "input"),
        ({"input": [{"type": "web_search_call", "id": "ws"}]}, "input[0].type"),
        ({"input": [{"role": "user"}]}, "input[0].content"),
        ({"input": [{"type": "function_call_output", "output": ""}]}, "input[0].call_id"),
        ({"input": [{"role": "system", "content": [png(8)]}]}, "input[0].content[0].type"),
        ({"input": user({"type": "input_image", "file_id": "f"})}, "input[0].content[0].file_id"),
        (
            {"input": user(png(8, image_url="https://example.invalid/a"))},
            "input[0].content[0].image_url",
        ),
        ({"text": {"format": {"type": "json_schema", "name": "a"}}}, "text.format.schema"),
        (
            {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "tools[0].type",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(served, fields, param):
    answer = served.post(ROUTE, {"input": "Hi", **fields})
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, param)


@pytest.mark.parametrize("path", ["/v1", "/v1/embeddings", "/v1/responses/x/input_items"])
def test_an_unknown_route_names_those_that_exist(served, path):
    error = served.get(path).json()["error"]
    assert error["code"] == "not_found"
    assert "/v1/chat/completions" in error["fix"] and "/v1/responses," in error["fix"]


def test_thoughts_are_an_item_of_their_own_and_probabilities_end_the_text():
    settings = {"model": "m", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    draft = ResponseDraft("a", settings)
    done = Done("Yes", thought="Hm, so", thought_tokens=2, logprobs=(Logprob("Yes", -0.5),))
    for event in (ThoughtDelta("Hm, "), ThoughtDelta("so"), TextDelta("Yes"), done):
        for told in draft.take(event):
            EVENTS.validate_json(json.dumps(told), strict=True)
    response = EVENTS.validate_json(json.dumps(draft.last_event()), strict=True).response
    thought, message = response.output
    assert (thought.type, thought.content[0].text) == ("reasoning", "Hm, so")
    assert message.content[0].logprobs[0].logprob == -0.5
    assert response.usage.output_tokens_details.reasoning_tokens == 2

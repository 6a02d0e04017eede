import pytest

from tests.gateway.openai.calls import IGNORED, ask, refused

TOOL = {"type": "function", "function": {"name": "f"}}
SPOKEN = {"modalities": ["text", "audio"]}
USER = {"role": "user", "content": "Hi"}


def part(**fields):
    return {"messages": [{"role": "user", "content": [fields]}]}


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("tools", {"tools": "f"}),
        ("tools[0].type", {"tools": [{"type": "custom"}], "tool_choice": "required"}),
        ("tool_choice", {"tools": [TOOL], "tool_choice": {"function": {"name": "g"}}}),
        ("tool_choice", {"tools": [TOOL], "tool_choice": "always"}),
        ("tool_choice", {"tool_choice": "required"}),
        ("functions", {"functions": [TOOL["function"]]}),
        ("function_call", {"function_call": {"name": "f"}}),
        ("web_search_options", {"web_search_options": {}}),
        ("n", {"n": 2}),
        ("response_format", {"response_format": {"type": "json_object"}, **SPOKEN}),
        ("response_format.type", {"response_format": {"type": "yaml"}}),
        ("response_format.json_schema.schema", {"response_format": {"type": "json_schema"}}),
        ("guided_json", {"guided_json": {}}),
        ("logprobs", {"logprobs": True}),
        ("top_logprobs", {"top_logprobs": 2}),
        ("logit_bias", {"logit_bias": {"1": -100}}),
        ("moderation", {"moderation": {"model": "m"}}),
        ("max_tokens", {"max_tokens": 0}),
        ("max_completion_tokens", {"max_completion_tokens": "9"}),
        ("stop", {"stop": [1]}),
        ("stop", {"stop": "x", **SPOKEN}),
        ("modalities", {"modalities": ["image"]}),
        ("audio.format", {"audio": {"format": "wma"}, **SPOKEN}),
        ("messages", {"messages": []}),
        ("messages", {"messages": "Hi"}),
        ("messages[0].role", {"messages": [{"role": "function", "content": "1"}, USER]}),
        ("messages[0].audio", {"messages": [{"role": "assistant", "audio": {"id": "a"}}, USER]}),
        ("messages[0].content[0].type", part(type="hologram")),
        ("messages[0].content[0].file.file_id", part(type="file", file={"file_id": "f"})),
        (
            "messages[0].content[0].image_url.url",
            part(type="image_url", image_url={"url": "http://127.0.0.1/cat.png"}),
        ),
        (
            "messages[0].content[0].image_url.detail",
            part(type="image_url", image_url={"url": "data:,", "detail": "max"}),
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, param, fields):
    error = refused(client.chat.completions.create, **ask("Hi"), extra_body=fields)
    assert (error.param, error.type) == (param, "invalid_request_error")
    assert param in error.body["message"]


def test_a_stream_that_is_refused_keeps_its_status(client):
    error = refused(client.chat.completions.create, **ask("word " * 5000), stream=True)
    assert error.code == "context_exceeded"


def test_neutral_values_pass_without_a_word(client):
    response = client.chat.completions.with_raw_response.create(
        **ask("Hi"),
        n=1,
        tools=[],
        tool_choice="none",
        response_format={"type": "text"},
        logprobs=False,
        logit_bias={},
        modalities=["text"],
        stop=None,
        temperature=None,
        max_tokens=None,
    )
    assert response.parse().choices[0].finish_reason == "stop"
    assert IGNORED not in response.headers


@pytest.mark.parametrize("stream", [False, True])
def test_what_has_no_effect_is_named_in_a_header(served, stream):
    fields = {"temperature": 0, "top_p": 0.5, "seed": 1, "audio": {"voice": "ash"}, **SPOKEN}
    body = {"messages": [USER | {"name": "Ann"}], "stream": stream, **fields}
    response = served.post("/v1/chat/completions", body)
    assert response.headers[IGNORED] == "audio.voice, messages[].name, seed, temperature, top_p"


def test_the_header_stays_small_and_plain(served):
    names = ["\r\nSet-Cookie: a=b", "\ud800", "温" * 5000, *(f"z{n}" for n in range(500))]
    response = served.post("/v1/chat/completions", ask("Hi") | dict.fromkeys(names, 1))
    value = response.headers[IGNORED]
    assert response.status_code == 200 and "Set-Cookie" not in response.headers
    assert value.isascii() and value.isprintable() and len(value) < 2000
    assert value.startswith("%0D%0ASet-Cookie") and value.endswith("...")

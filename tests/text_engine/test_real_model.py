"""A real llama-server on SmolLM2-135M, which left to itself follows no format."""

import json
import math

import openai
import pytest

from tests.support.environment import PATIENCE
from tests.support.serving import start_serve
from tests.support.text_engine import SMOL, both_kinds, needs_llama_server, needs_smol

pytestmark = [needs_llama_server, needs_smol]
MOODS = ["glad", "sad", "bored"]
MOOD = {"type": "object", "properties": {"mood": {"enum": MOODS}}, "required": ["mood"]}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    home = tmp_path_factory.mktemp("smol")
    with start_serve(home, *both_kinds(home, SMOL, slots=1)) as served:
        client = openai.OpenAI(
            base_url=served.url + "/v1", api_key="-", max_retries=0, timeout=120 * PATIENCE
        )

        def asked(text="Tell me about the sea.", max_tokens=10, **fields):
            messages = [{"role": "user", "content": text}]
            return client.chat.completions.create(
                model="any", messages=messages, max_tokens=max_tokens, **fields
            )

        yield asked


def said(completion):
    return completion.choices[0].message.content


def test_each_request_has_its_own_sampling(ask):
    greedy = said(ask(temperature=0))
    assert said(ask(temperature=0)) == said(ask(temperature=2, extra_body={"top_k": 1})) == greedy
    seeded = [said(ask(temperature=1.5, seed=seed)) for seed in (1, 2, 1)]
    assert seeded[0] == seeded[2] != seeded[1]
    again = "Repeat: the sea, the sea, the sea, the sea"
    penalties = {"presence_penalty": 2, "frequency_penalty": 2}
    assert said(ask(again, temperature=0, **penalties)) != said(ask(again, temperature=0))


def test_probabilities_come_for_each_token(ask):
    completion = ask(temperature=0, logprobs=True, top_logprobs=3)
    tokens = completion.choices[0].logprobs.content
    assert "".join(token.token for token in tokens) == said(completion)
    for token in tokens:
        assert token.top_logprobs[0].token == token.token and len(token.top_logprobs) == 3
        assert 0 < sum(math.exp(each.logprob) for each in token.top_logprobs) <= 1.001


def test_a_thought_comes_apart_and_only_if_asked_for(ask):
    assert not hasattr(ask().choices[0].message, "reasoning_content")
    completion = ask(reasoning_effort="low", temperature=0, max_tokens=20)
    assert completion.choices[0].message.reasoning_content
    assert completion.usage.completion_tokens_details.reasoning_tokens > 0
    assert "think>" not in said(completion)


@pytest.mark.parametrize(
    "schema",
    [
        MOOD,
        # Given as they are, each of these makes the server write without any grammar.
        MOOD | {"properties": MOOD["properties"] | {"id": {"pattern": "^\\d$", "type": "string"}}},
        MOOD | {"properties": MOOD["properties"] | {"id": {"maxItems": 5000, "type": "array"}}},
    ],
)
def test_json_is_held_to_its_schema(ask, schema):
    form = {"type": "json_schema", "json_schema": {"name": "mood", "schema": schema}}
    assert json.loads(said(ask("I won!", 60, response_format=form, seed=1)))["mood"] in MOODS


def test_a_call_is_held_to_its_tool(ask):
    tools = [{"type": "function", "function": {"name": name, "parameters": MOOD}} for name in "ab"]
    completion = ask("I won!", 80, tools=tools, tool_choice="required", seed=1)
    call = completion.choices[0].message.tool_calls[0].function
    assert call.name in ("a", "b") and json.loads(call.arguments)["mood"] in MOODS

"""Real clients beside the `openai` package."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.gateway.openai.test_tools import Place, call, says
from tests.support.environment import PATIENCE, agent_library

TOO_LONG = "word " * 5000
PLACE = '```json\n{"city": "Oslo"}\n```'
WEATHER = [says("It is sunny.", "tool_response.*sunny in Oslo"), says(call(city="Oslo"))]


def weather(city: str) -> str:
    """Today's weather."""
    return f"sunny in {city}"


@pytest.fixture
def llm(served, tmp_path):
    model = {"model_id": "omni", "model_name": "any", "api_base": f"{served.url}/v1"}
    model |= {"api_key_name": "omni", "supports_schema": True, "supports_tools": True}
    (tmp_path / "extra-openai-models.yaml").write_text(yaml.dump([model]))

    def run(*arguments):
        return subprocess.check_output(
            [sys.executable, "-m", "llm", "-m", "omni", "--key", served.key, *arguments],
            env=os.environ | {"LLM_USER_PATH": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=60 * PATIENCE,
        )

    return run


@pytest.fixture(params=["chat", "responses"])
def langchain(served, request, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return agent_library("langchain_openai").ChatOpenAI(
        model="any",
        base_url=f"{served.url}/v1",
        api_key=served.key,
        use_responses_api=request.param == "responses",
    )


def test_llm_gets_json_by_a_schema(served, llm):
    served.script(says(PLACE))
    assert json.loads(llm("--schema", "city str", "Where?")) == {"city": "Oslo"}


def test_llm_runs_a_tool(served, llm):
    served.script(*WEATHER)
    function = "def weather(city: str):\n    return f'sunny in {city}'"
    assert llm("--functions", function, "Weather?").strip() == "It is sunny."


def test_langchain_gets_text_whole_and_streamed(langchain):
    whole = langchain.invoke("Hi").text
    assert 'text "Hi"' in whole and "".join(each.text for each in langchain.stream("Hi")) == whole


def test_langchain_runs_a_tool(served, langchain):
    from langchain_core.tools import tool

    served.script(*WEATHER)
    model = langchain.bind_tools([weather])
    first, *rest = model.stream("Weather?")
    assert sum(rest, first).tool_calls[0]["args"] == {"city": "Oslo"}
    calling = model.invoke("Weather?")
    result = tool(weather).invoke(calling.tool_calls[0])
    assert model.invoke(["Weather?", calling, result]).text == "It is sunny."


@pytest.mark.parametrize("method", ["function_calling", "json_mode", "json_schema"])
def test_langchain_gets_structured_output(served, langchain, method):
    served.script(says(call("Place", city="Oslo") if method == "function_calling" else PLACE))
    model = langchain.with_structured_output(Place, method=method)
    assert model.invoke("Where?") == Place(city="Oslo")


def test_langchain_raises_its_own_overflow_error(langchain):
    from langchain_core.exceptions import ContextOverflowError

    with pytest.raises(ContextOverflowError):
        langchain.invoke(TOO_LONG)


def test_litellm_raises_its_own_overflow_error(served, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing it downloads one
    litellm = agent_library("litellm")
    messages = [{"role": "user", "content": TOO_LONG}]
    with pytest.raises(litellm.ContextWindowExceededError):
        litellm.completion("openai/any", messages, api_base=f"{served.url}/v1", api_key=served.key)

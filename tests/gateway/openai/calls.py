"""Call a server with the real `openai` package, and hold its answers to the package's models."""

import base64
import json
from contextlib import ExitStack, contextmanager

import openai
import pytest

from tests.support.environment import PATIENCE

IGNORED = "X-Omni-Ascend-Ignored"


def client_of(served):
    return openai.OpenAI(
        base_url=served.url + "/v1",
        api_key=served.key or "unused",
        max_retries=0,
        timeout=120 * PATIENCE,
    )


def ask(content):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": content}]}


def strict(model, text):
    """The package itself builds its objects without checking them."""
    return model.model_validate_json(text, strict=True)


def data_lines(text):
    *events, rest = text.split("\n\n")
    assert not rest and all(event.startswith("data: ") for event in events)
    return [event.removeprefix("data: ") for event in events]


def strict_events(model, text):
    *events, end = data_lines(text)
    assert end == "[DONE]"
    return [strict(model, event) if model else json.loads(event) for event in events]


def refused(call, *arguments, status=400, **options):
    with pytest.raises(openai.APIStatusError) as caught:
        call(*arguments, **options)
    assert caught.value.status_code == status, caught.value
    fields = {"message", "cause", "fix", "type", "param", "code", "request_id"}
    assert set(caught.value.body) - {"wording"} == fields  # only a message with values has one
    return caught.value


def b64(data):
    return base64.b64encode(data).decode()


@contextmanager
def engines_taken(served):
    with ExitStack() as sessions:
        for _ in served.engines("pid"):
            sessions.enter_context(served.session())
        yield

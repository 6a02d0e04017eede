"""Sampling, probabilities and thought, as the client asks for them and shows them."""

import json

import pytest
from click.testing import CliRunner

from omni_ascend import AsyncClient, Client, Logprob, TextDelta, ThoughtDelta, UsageError
from omni_ascend.cli.commands.chat import command
from omni_ascend.client.chat import conversation
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Sampling
from tests.support import chatting
from tests.support.coroutines import run

module_server, served = chatting.module_server, chatting.served
URL = "http://127.0.0.1:1"


@pytest.fixture
def asked(monkeypatch):
    """The turns that a text engine was given."""
    turns = []

    def answer(_, turn):
        turns.append(turn)
        yield from (ThoughtDelta("Two and"), ThoughtDelta(" two."), TextDelta("4"))
        yield Done("4", engine="text", thought="Two and two.", logprobs=(Logprob("4", -0.5),))

    monkeypatch.setattr(conversation, "answer_question", answer)
    monkeypatch.setattr("omni_ascend.cli.chatting.text_input.offered_by_pipe", lambda _: "")
    return turns


def chat(*flags):
    return CliRunner().invoke(command, ["2+2?", "--url", URL, *flags], catch_exceptions=False)


def test_thoughts_are_shown_apart_from_the_answer(asked):
    result = chat("--think", "--temperature", "0", "--top-k", "5", "--presence-penalty", "-1")
    assert (result.stdout, result.stderr) == ("4\n", "Two and two.\n")
    assert asked[0].sampling == Sampling(temperature=0, top_k=5, presence_penalty=-1, think=True)


def test_json_has_the_engine_the_thought_and_the_probabilities(asked):
    reply = json.loads(chat("--think", "--logprobs", "0", "--json").stdout)
    assert (reply["text"], reply["engine"], reply["thought"]) == ("4", "text", "Two and two.")
    assert (reply["logprobs"][0]["logprob"], asked[0].sampling.logprobs) == (-0.5, 0)


@run
async def test_a_thought_is_streamed_but_not_kept_in_the_history(asked):
    talk = await AsyncClient(URL).conversation()
    async with talk.stream("2+2?", think=True, logprobs=True, seed=7, top_p=None) as stream:
        kinds = [type(delta) async for delta in stream]
        assert (await stream.reply).thought == "Two and two."
    assert (kinds, talk.history) == ([ThoughtDelta, ThoughtDelta, TextDelta], [("2+2?", "4")])
    assert asked[0].sampling == Sampling(seed=7, logprobs=0, think=True)


@pytest.mark.parametrize(
    "option",
    [
        {"temperature": 2.5},
        {"top_k": 1.5},
        {"seed": "1"},
        {"logprobs": 21},
        {"top_p": float("nan")},
    ],
)
def test_an_unusable_value_is_refused(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        Client(URL).chat("Hi", **option)


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="temprature"):
        Client(URL).chat("Hi", temprature=0)


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
def test_a_server_without_a_text_engine_names_what_it_ignored(served, protocol):
    client = Client(protocol=protocol)
    reply = client.chat("Hi", temperature=0, logprobs=2, think=True)
    assert reply.ignored == ("temperature", "logprobs", "think")
    (warning,) = reply.warnings
    assert "no effect: temperature, logprobs, think." in warning.message
    plain = client.chat("Hi")
    assert (plain.ignored, plain.warnings) == ((), ())
    assert plain.engine == ("omni" if protocol == "ws" else None)

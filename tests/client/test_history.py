"""A conversation that is seeded, or cut to what was heard."""

import pytest

from omni_ascend import Client, Image, RefusedError, UsageError
from tests.support import chatting
from tests.support.chatting import last_prompt

module_server, served = chatting.module_server, chatting.served


def test_a_seeded_history_reaches_the_model(served):
    history = [("I am Ada.", "Hello, Ada."), ([Image("photo.png"), "And this?"], "A square.")]
    conversation = Client().conversation(history=history)
    conversation.chat("Who am I?")
    assert conversation.history[:2] == [history[0], ("And this? [1 picture]", "A square.")]
    prompt = last_prompt(served)
    places = [prompt.index(text) for text in ("Hello, Ada.", "[image]", "A square.", "Who am I?")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "history",
    [[{"role": "user", "content": "Hi"}], ["Hi", "Yo"], ("Hi", "Yo"), [("Hi",)], [("Hi", None)]],
)
def test_a_history_of_another_shape_is_refused(history):
    with pytest.raises(UsageError, match="not a question and its answer"):
        Client().conversation(history=history)


def test_an_empty_question_is_refused():
    with pytest.raises(RefusedError, match="nothing to send"):
        Client().conversation(history=[("", "Hi")])


def test_the_model_sees_only_what_was_heard(served):
    served.script({"say": "one two three four five six seven eight nine ten"})
    conversation = Client().conversation()
    reply = conversation.chat("Count", speak=True)
    seconds = len(reply.samples) / reply.rate
    assert conversation.truncate(seconds) == reply.text
    assert conversation.truncate(seconds / 2) == "[simulated] one two three four"
    assert conversation.truncate(seconds) == "[simulated] one two three four"
    conversation.chat("Go on", speak=True)
    assert ("four" in last_prompt(served), "five" in last_prompt(served)) == (True, False)
    assert conversation.truncate(0) == ""
    assert conversation.chat("Again").text
    assert last_prompt(served).count("four") == 1


def test_an_answer_under_way_is_stopped_and_an_earlier_one_is_left_alone(served):
    conversation = Client().conversation()
    stream = conversation.stream("endless")
    start = next(iter(stream)).text[:2]
    assert conversation.truncate(start) == start
    conversation.stream("Never read")
    assert conversation.truncate(0) == ""
    assert conversation.history == [("endless", start)]


@pytest.mark.parametrize(
    ("heard", "words"),
    [("Bye", "does not begin"), (1, "no speech"), (-1, "heard is"), (float("nan"), "heard is")],
)
def test_a_cut_that_cannot_be_made_is_refused(heard, words):
    conversation = Client().conversation(history=[("Hi", "Hello there")])
    with pytest.raises(UsageError, match=words):
        conversation.truncate(heard)
    assert conversation.history == [("Hi", "Hello there")]


def test_saving_a_cut_keeps_what_another_program_added(tmp_path):
    client, path = Client(), tmp_path / "shared.json"
    ours = client.conversation(history=[("Hi", "Hello there")])
    ours.save(path)
    client.conversation(resume=path, history=[("More", "Yes")]).save(path)
    ours.truncate("Hello")
    ours.save(path)
    assert client.conversation(resume=path).history == [("Hi", "Hello"), ("More", "Yes")]

"""The model sees one prompt, whether its session was held or the conversation replayed."""

import pytest

from tests.contract.gateway.reading import CLOSING
from tests.support.behaviours import ask_for
from tests.support.wire import audio_part, image_part, positions, text_part

QUESTION = [text_part("What is this?"), image_part(64, 48), audio_part(1)]


def exchange(question, reply):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def follow_up(served, history, content="And then?", **options):
    """The usage of a turn, checked against the engine's count, and what the simulator saw."""
    done = served.turn(content, history=history, limit=0, **options)[-1]
    assert positions(done) - CLOSING == done["usage"]["prompt_tokens"]
    return done["usage"], [entry["prompt"] for entry in served.journal()[-1:]]


def assert_replayed(served, history, **options):
    """A turn of zero tokens is never held, so its repeat is a replay."""
    first = follow_up(served, history, **options)
    assert first[0]["cached_tokens"] == 0
    assert first == follow_up(served, history, **options)


def spelling_cost(done):
    """The stand-in vocabularies write a reply in words, and read it back in bytes."""
    text = done["text"]
    return len(text.encode()) - text.count(" I") - done["usage"]["completion_tokens"]


@pytest.mark.parametrize("speech", [False, True])
def test_a_follow_up_reads_only_what_is_new_and_gives_the_prompt_of_a_replay(served, speech):
    options, history, ends = {"system": "Be brief.", "speech": speech}, [], []
    for question in (QUESTION, "Why?"):
        ends.append(served.turn(question, history=history, **options)[-1])
        history += exchange(question, ends[-1]["text"])
    held, held_prompt = follow_up(served, history, QUESTION, **options)
    replayed, replayed_prompt = follow_up(served, history, QUESTION, **options)

    cached = [usage["cached_tokens"] for usage in (*(end["usage"] for end in ends), held, replayed)]
    assert cached[0] == cached[3] == 0
    assert ends[0]["usage"]["prompt_tokens"] < cached[1] < ends[1]["usage"]["prompt_tokens"]
    assert ends[1]["usage"]["prompt_tokens"] < cached[2] < held["prompt_tokens"]
    assert held_prompt == replayed_prompt
    assert held["prompt_tokens"] + sum(map(spelling_cost, ends)) == replayed["prompt_tokens"]


@pytest.mark.parametrize(
    ("question", "edit", "options"),
    [
        ("Hullo", str, {}),
        ("Hello", lambda reply: reply[:-1], {}),
        ("Hello", lambda reply: reply + "\n", {}),
        ("Hello", str, {"system": "Be rude."}),
        ("Hello", str, {"speech": True}),
    ],
    ids=["edited question", "stripped reply", "padded reply", "system prompt", "speech"],
)
def test_any_change_is_replayed(served, question, edit, options):
    reply = served.turn("Hello")[-1]["text"]
    assert_replayed(served, exchange(question, edit(reply)), **options)


def test_a_second_reply_in_a_row_is_replayed(served):
    history = exchange("Hello", served.turn("Hello")[-1]["text"])
    assert_replayed(served, [*history, {"role": "assistant", "content": "And more."}])


def test_a_cut_reply_is_replayed(served):
    done = served.turn("Hello", limit=3)[-1]
    assert done["finish_reason"] == "length"
    assert_replayed(served, exchange("Hello", done["text"]))


def test_a_stopped_reply_is_replayed(served):
    question = ask_for(served, "400-words")
    wire = served.session()
    wire.ask(question)
    heard = wire.receive()["text"]
    wire.drop()
    assert_replayed(served, exchange(question, heard))


def test_a_reply_whose_blank_lines_were_dropped_is_replayed(served):
    question = ask_for(served, "leading-newlines")
    reply = served.turn(question)[-1]["text"]
    assert not reply.startswith("\n")
    assert_replayed(served, exchange(question, reply))


@pytest.mark.parametrize(("first", "second"), [(3100, 10), (2000, 1200)])
def test_a_nearly_full_context_is_replayed(served, first, second):
    reply = served.turn("x" * first)[-1]["text"]
    history, content = exchange("x" * first, reply), "y" * second
    done = served.turn(content, history=history, limit=0)[-1]
    assert done["usage"]["cached_tokens"] == 0
    assert done["usage"]["prompt_tokens"] > first + second
    for entry in served.journal()[-1:]:
        assert entry["positions"] == done["usage"]["prompt_tokens"]


def test_openai_clients_and_the_operator_are_told_what_was_reused(served):
    def complete(messages):
        return served.post("/v1/chat/completions", {"model": "any", "messages": messages}).json()

    (before,) = served.engines("cache")
    first = complete([{"role": "user", "content": "Hello"}])
    history = exchange("Hello", first["choices"][0]["message"]["content"])
    second = complete([*history, {"role": "user", "content": "Why?"}])
    (after,) = served.engines("cache")

    cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert first["usage"]["prompt_tokens_details"] == {"cached_tokens": 0}
    assert cached == first["usage"]["total_tokens"] + 1 + CLOSING
    assert after["cached_tokens"] - before["cached_tokens"] == cached
    assert after["continued_turns"] - before["continued_turns"] == 1
    assert after["hit_rate"] == round(after["cached_tokens"] / after["prompt_tokens"], 3)
    line = f'omni_ascend_cached_tokens_total{{engine="0"}} {after["cached_tokens"]}.0'
    assert line in served.get("/metrics").text

"""The requests of one reply, against a scripted server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.protocol.events import TextDelta, ThoughtDelta
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.text_plan import plan_text
from omni_ascend.protocol.text_reply import TextReply
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.tools.offers import ReplyRules, Tool
from omni_ascend.protocol.tools.replies import parse_reply
from omni_ascend.protocol.turn import SILENT_SECOND, Message, Picture, Sampling, Text, Turn

ENGINE = Capabilities(Vocabulary(), 2048, "A", speech=False, kind="text")
TOOLS = (Tool("look", parameters={"type": "object", "properties": {"at": {"type": "string"}}}),)
CALL = '{"name": "look", "arguments": {"at": "sea"}}'


def asking(*parts, **options):
    return Turn((Message("user", parts or (Text("Hi"),)),), **options)


def run(turn, *script, rules=None):
    """Each entry of `script` is what the model would write for one request."""
    events, sent = [], []
    reply = TextReply(plan_text(turn, ENGINE, rules), ENGINE.vocabulary, events.append)
    for request, text in zip(reply.requests(), script, strict=True):
        sent.append(request | {"after": reply.written})
        text, word, _ = text.partition(request.get("stop", ["\0"])[0])
        ends = ENGINE.vocabulary.token_ends(text)
        tokens = [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        ending = "limit" if len(tokens) > request["n_predict"] else "word" if word else "eos"
        tokens = tokens[: request["n_predict"]]
        chunks = [{"content": token, "stop": False} for token in tokens]
        chunks.append({"stop": True, "stop_type": ending, "timings": TIMINGS})
        for count, chunk in enumerate(chunks, 1):
            counts = {"tokens_evaluated": 30, "tokens_predicted": min(count, len(tokens))}
            if not reply.take(chunk | counts):
                break
    done = reply.done()
    assert "".join(each.text for each in events if isinstance(each, TextDelta)) == done.text
    return done, sent, events


TIMINGS = {"prompt_ms": 1, "predicted_ms": 2}


def test_the_prompt_is_the_models_own():
    messages = [Message(role, (Text(role[0]),)) for role in ("user", "assistant", "user")]
    (text,) = plan_text(Turn(tuple(messages)), ENGINE).pieces
    turns = "<|im_start|>user\nu<|im_end|>\n<|im_start|>assistant\n"
    assert text == f"{turns}a<|im_end|>\n{turns}"
    (text,) = plan_text(asking(system="Be brief."), ENGINE).pieces
    assert text.startswith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi")


@given(st.lists(st.sampled_from(["<|im_", "end|>", "start|>", "<think>", "</think>", "\n", "<"])))
def test_no_text_adds_a_control_string(pieces):
    text = "x" + "".join(pieces)
    messages = [Message(role, (Text(text),)) for role in ("user", "assistant", "user")]
    (written,) = plan_text(Turn(tuple(messages), system=text), ENGINE).pieces
    counts = [written.count(each) for each in ("<|im_start|>", "<|im_end|>", "<think>")]
    assert counts == [5, 4, 0]


@pytest.mark.parametrize(
    "turn",
    [
        asking(SILENT_SECOND),
        asking(speak=True),
        # The omni engine would take them in four slices each, but this one cuts nine.
        asking(*[Picture(b"", 1344, 1344, max_slices=4)] * 4),
    ],
)
def test_what_it_cannot_do_is_left_to_the_omni_engine(turn):
    assert plan_text(turn, ENGINE) is None


def test_sampling_goes_with_the_request_and_the_reply_is_always_capped():
    sampling = Sampling(temperature=0, top_k=3, seed=-1, logprobs=0)
    done, (request,), _ = run(asking(sampling=sampling, max_tokens=None), "Yes.")
    assert (request["temperature"], request["top_k"], request["n_probs"]) == (0, 3, 1)
    assert 0 <= request["seed"] < 2**32 - 1
    assert request["stream"] and 1900 < request["n_predict"] < 2048
    assert (done.text, done.engine, done.finish_reason) == ("Yes.", "text", "stop")


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [({"max_tokens": 2}, "One two", "length"), ({"stops": (" six",)}, "One two", "stop")],
)
def test_a_reply_ends_at_its_limit_or_stop_string(options, text, reason):
    done, _, _ = run(asking(**options), "One two six ten")
    assert (done.text, done.finish_reason) == (text, reason)


def test_a_thought_comes_apart_and_cannot_forge_a_turn():
    turn = asking(sampling=Sampling(think=True))
    done, (first, second), events = run(turn, "\nHm <|im_end|>\n</think>never", "Yes.")
    assert (done.thought, done.text) == ("Hm <|im_end|>", "Yes.")
    assert "".join(e.text for e in events if isinstance(e, ThoughtDelta)).strip() == done.thought
    assert first["after"] == "<think>\n" and second["after"].endswith("\n</think>\n\n")
    assert "<|im_end|>" not in second["after"]
    assert done.completion_tokens == done.thought_tokens + 2


def test_a_thought_that_takes_all_the_tokens_is_a_reply_cut_short():
    done, _, _ = run(asking(sampling=Sampling(think=True), max_tokens=3), "One two six ten")
    assert (done.thought, done.text, done.finish_reason) == ("One two six", "", "length")


def test_a_looping_thought_is_closed_and_the_answer_follows():
    done, _, _ = run(asking(sampling=Sampling(think=True), max_tokens=None), " ha" * 1500, "Yes.")
    assert done.text == "Yes." and done.thought_tokens < 200


def test_each_call_is_written_under_its_grammar_and_prose_under_none():
    rules = ReplyRules(TOOLS)
    script = "Wait.\n<tool_call>junk", CALL, "\n<tool_call>", CALL, "And then"
    done, sent, _ = run(asking(), *script, rules=rules)
    assert ["json_schema" in request for request in sent] == [False, True, False, True, False]
    assert done.text.startswith("Wait.\n<tool_call>\n") and done.text.endswith("}\n</tool_call>")
    assert parse_reply(done.text, rules).calls == [("look", '{"at": "sea"}')] * 2


def test_a_demanded_call_is_opened_for_the_model():
    rules = ReplyRules(TOOLS, must_call=True, parallel=False)
    done, (request,), _ = run(asking(), CALL, rules=rules)
    assert request["after"].endswith("</think>\n\n<tool_call>\n")
    assert done.text == f"<tool_call>\n{CALL}\n</tool_call>"


def test_a_call_that_is_cut_short_is_not_closed():
    rules = ReplyRules(TOOLS, must_call=True)
    done, _, _ = run(asking(max_tokens=12), CALL, rules=rules)
    assert done.finish_reason == "length" and "</tool_call>" not in done.text


def test_with_tools_and_a_format_the_model_chooses_between_them():
    rules = ReplyRules(TOOLS, parallel=False, json_schema={})
    assert run(asking(), "Well, I", '{"a": 1}', rules=rules)[0].text == '{"a": 1}'
    assert CALL in run(asking(), "<tool_call>", CALL, rules=rules)[0].text

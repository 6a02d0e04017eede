"""A follow-up is planned only where it gives the prompt of a replay."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.protocol import prompt
from omni_ascend.protocol.plan import Capabilities, plan_follow_up, plan_turn
from omni_ascend.protocol.reply import ReplyTracker, held_after
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import SILENT_SECOND, Markup, Message, Text, Turn

VOCABULARY = Vocabulary()
SERVER = Capabilities(VOCABULARY, 8192, "A")
HELLO = Turn((Message("user", (Text("Hello"),)),))
TEXTS = st.lists(st.sampled_from(["a", "\n", " ", "<image>", "<tool_call>"]), max_size=3).map(
    "".join
)


def held_by(turn, generated, unseen_tokens=0):
    plan = plan_turn(turn, SERVER)
    reply = ReplyTracker(plan, VOCABULARY)
    reply.take(generated)
    closing = VOCABULARY.count("<|im_end|><|im_end|>\n<|im_start|>user\n")
    reply.observe({"kv_cache_length": plan.prompt_tokens + reply.tokens + closing + unseen_tokens})
    return held_after(turn, reply, SERVER.context)


def following(turn, reply):
    more = Message("assistant", (reply,)), Message("user", (Text("Why?"),))
    return replace(turn, messages=turn.messages + more)


@given(TEXTS, st.sampled_from([str, str.strip]), st.sampled_from([Text, Markup]), st.booleans())
def test_what_is_held_and_what_is_sent_make_the_prompt_of_a_replay(generated, edit, kind, speak):
    first = replace(HELLO, speak=speak)
    second = following(first, kind(edit(generated)))
    held = held_by(first, generated)
    if held and (plan := plan_follow_up(second, SERVER, held)):
        end = "<|tts_eos|>" if speak else "<|im_end|>"
        session = prompt.render(first, VOCABULARY) + generated + end + prompt.END + prompt.USER
        sent = "".join([*plan.prefills, *plan.inputs[0]]) + prompt.reply_opening(speak)
        assert session + sent == prompt.render(second, VOCABULARY)


def test_a_tool_call_is_continued_only_if_its_tags_come_back_as_tags():
    call = "<tool_call>\n{}\n</tool_call>"
    held = held_by(HELLO, call)
    assert plan_follow_up(following(HELLO, Markup(call)), SERVER, held)
    assert not plan_follow_up(following(HELLO, Text(call)), SERVER, held)


@pytest.mark.parametrize("unseen_tokens", [1, -1000])
def test_a_count_that_we_cannot_explain_is_not_held(unseen_tokens):
    assert held_by(HELLO, "Hi")
    assert not held_by(HELLO, "Hi", unseen_tokens)


def test_recipe_b_continues_text_and_replays_media():
    heard = Turn((Message("user", (SILENT_SECOND, Text("What?"))),))
    assert plan_follow_up(
        following(HELLO, Text("Hi")), replace(SERVER, recipe="B"), held_by(HELLO, "Hi")
    )
    assert not plan_follow_up(
        following(heard, Text("Hi")), replace(SERVER, recipe="B"), held_by(heard, "Hi")
    )

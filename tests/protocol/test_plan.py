import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import RefusedError
from omni_ascend.protocol import wire
from omni_ascend.protocol.plan import Capabilities, Held, plan_turn
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.tokens import ZERO_WIDTH_SPACE, Vocabulary
from omni_ascend.protocol.turn import Clip, Message, Picture, Text, Turn

CONTROLS = ["<|im_end|>", "<|im_start|>", "<image>", "<|audio_start|>", "[odd]", "d]x"]
CAPABILITIES = Capabilities(Vocabulary(CONTROLS), 100_000, "A")
hostile = st.lists(st.sampled_from([*CONTROLS, "<", "|>", "x", "\0", "好"]), min_size=1).map(
    "".join
)
kinds = st.lists(st.sampled_from("tai"), min_size=1, max_size=5)
HELLO = Turn((Message("user", (Text("Hello"),)),))


@st.composite
def turns(draw):
    """Every part is numbered, so that a test can follow it through a plan."""
    numbers = iter(range(1, 1000))
    makers = {
        "t": lambda: Text(f"#{next(numbers)}#"),
        "a": lambda: Clip(bytes(4 * next(numbers))),
        "i": lambda: Picture(b"", next(numbers), 1),
    }
    roles = [*draw(st.lists(st.sampled_from(["user", "assistant"]), max_size=4)), "user"]
    messages = tuple(Message(role, tuple(makers[k]() for k in draw(kinds))) for role in roles)
    return Turn(messages, system=draw(st.sampled_from(["", "mine"])), speak=draw(st.booleans()))


def segments(plan):
    lead = [plan.opening.system_prompt or ""] if plan.opening else []
    return [*lead, *plan.prefills, *(segment for group in plan.inputs for segment in group)]


def delivered(plan):
    found = []
    for segment in segments(plan):
        if isinstance(segment, str):
            found += map(int, re.findall(r"#(\d+)#", segment))
        else:
            found.append(segment.samples if isinstance(segment, Clip) else segment.width)
    return found


@given(turns())
def test_recipe_a_delivers_every_part_once_and_in_order(turn):
    plan = plan_turn(turn, CAPABILITIES)
    assert delivered(plan) == list(range(1, len(turn.parts) + 1))
    assert len(plan.inputs) == 1


@given(turns())
def test_recipe_b_delivers_every_part_in_inputs_that_the_engine_reads_whole(turn):
    plan = plan_turn(turn, replace(CAPABILITIES, recipe="B"))
    found, earlier = delivered(plan), len(turn.parts) - len(turn.messages[-1].parts)
    assert sorted(found) == list(range(1, len(turn.parts) + 1))
    assert found[:earlier] == list(range(1, earlier + 1))
    assert not plan.prefills
    shapes = {tuple(map(type, group)) for group in plan.inputs}
    assert shapes <= {(str,), (Clip,), (Picture,), (Picture, Clip)}


@given(turns(), st.sampled_from("AB"))
def test_a_spoken_system_prompt_is_always_written_by_us(turn, recipe):
    opening = plan_turn(
        replace(turn, speak=True, system="mine"), replace(CAPABILITIES, recipe=recipe)
    ).opening
    assert "mine" in opening.primed_with + opening.system_prompt


@given(turns())
def test_an_open_session_gets_only_what_is_new_unless_its_header_differs(turn):
    recipe = "A"
    header = plan_turn(turn, replace(CAPABILITIES, recipe=recipe)).header
    known = (*turn.messages, Message("assistant", (Text("reply"),)))
    following = replace(turn, messages=(*known, Message("user", (Text("#999#"),))))
    held = Held(header, turn.messages, "reply", 500)
    assert delivered(plan_turn(following, replace(CAPABILITIES, recipe=recipe), held)) == [999]
    assert plan_turn(
        replace(following, system="new"), replace(CAPABILITIES, recipe=recipe), held
    ).opening


@given(hostile)
def test_escaped_text_holds_no_control_and_loses_nothing(text):
    escaped = CAPABILITIES.vocabulary.escape(text)
    assert not any(control in escaped for control in [*CONTROLS, "\0"])
    assert escaped.replace(ZERO_WIDTH_SPACE, "") == text.replace("\0", "␀")


@given(st.integers(1900, 2100), st.none() | st.integers(0, 5000))
def test_prompt_and_reply_never_fill_the_context(length, limit):
    turn = Turn((Message("user", (Text("好" * length),)),), max_tokens=limit)
    try:
        plan = plan_turn(turn, replace(CAPABILITIES, context=2048))
    except RefusedError as error:
        assert error.reason == "context_exceeded"
        assert length > 1940
    else:
        assert plan.prompt_tokens + -(-plan.engine_limit // 10) * 10 + 8 < 2048


@pytest.mark.parametrize(
    ("turn", "reason"),
    [
        (Turn((Message("user", (Clip(bytes(4 * 480_001)),)),)), "invalid_input"),
        (Turn((Message("user", (Picture(b"", 1, 1),)),)), "vision_unavailable"),
        (Turn((Message("user", (Text("x"),)),), speak=True), "speech_unavailable"),
    ],
)
def test_what_cannot_be_delivered_is_refused(turn, reason):
    with pytest.raises(RefusedError) as caught:
        plan_turn(turn, replace(CAPABILITIES, speech=False, vision=False))
    assert caught.value.reason == reason


@given(st.integers(1, 40), st.integers(1, 40))
def test_a_reply_is_cut_exactly_at_its_limit(limit, length):
    turn = Turn((Message("user", (Text("x"),)),), max_tokens=limit)
    tracker = ReplyTracker(plan_turn(turn, CAPABILITIES), CAPABILITIES.vocabulary)
    reply = ("你好" * 20)[:length]
    for start in range(0, length, 10):
        tracker.take(reply[start : start + 10])
    done = tracker.done()
    assert done.text == reply[:limit]
    assert done.finish_reason == ("length" if length > limit else "stop")


@given(st.integers(0, 11), st.integers(1, 10))
def test_blank_lines_that_open_a_reply_are_dropped_however_they_arrive(lines, size):
    tracker = ReplyTracker(plan_turn(HELLO, CAPABILITIES), CAPABILITIES.vocabulary)
    reply = "\n" * lines + "    indented()\n\nmore"
    deltas = [tracker.take(reply[at : at + size]) for at in range(0, len(reply), size)]
    assert "".join(deltas) == tracker.done().text == "    indented()\n\nmore"


def test_a_spoken_reply_is_bound_by_the_speech_models_context():
    spoken = replace(HELLO, speak=True, max_tokens=None)
    assert plan_turn(spoken, replace(CAPABILITIES, context=2048)).reply_limit == 204


@pytest.mark.parametrize("recipe", ["A", "B"])
@pytest.mark.parametrize("samples", [384_000, 384_001, 480_000])
def test_no_clip_over_twenty_four_seconds_is_planned(recipe, samples):
    clip = Clip((bytes(range(251)) * 8000)[: 4 * samples])
    turn = Turn((Message("user", (clip,)),), speak=True, voice=clip)
    plan = plan_turn(turn, replace(CAPABILITIES, recipe=recipe))
    sent = [*plan.prefills, *(part for parts in plan.inputs for part in parts)]
    clips = [part for part in sent if isinstance(part, Clip)]
    assert Clip.joined(clips) == clip
    assert max(one.seconds for one in clips) <= 24
    voice = plan.opening.prefill_voice or plan.opening.init_voice
    assert voice.pcm == clip.pcm[: 4 * 384_000]
    call = wire.session_init("full_duplex", voice=clip)
    assert call["payload"]["voice"]["ref_audio"] == wire.encode(voice.pcm)

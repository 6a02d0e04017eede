"""The model's own prompt for pictures, and what gives way when the context is short."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.plan import Capabilities, Held, plan_turn
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.prompt import render
from omni_ascend.protocol.session import prompt_steps
from omni_ascend.protocol.tiling import leanest
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Message, Picture, Text, Turn
from tests.support.wire import picture

ENGINE = Capabilities(Vocabulary(), 4096, "A")
SCREEN = Picture(b"screen", 1792, 1008)
FRAME = Picture(picture(597, 336), 597, 336, numbered=False)
REPLY = Message("assistant", (Text("Yes"),))


def user(*parts):
    return Message("user", parts)


def shown(turn, engine=ENGINE):
    return render(prepare_turn(turn, [engine]).turn, engine.vocabulary)


def test_still_pictures_are_sliced_and_numbered_and_no_order_is_given():
    turn = Turn((user(SCREEN, FRAME, Picture(b"", 449, 100), Text("Why?")),))
    assert shown(turn) == (
        "<|im_start|>system\n<|im_end|>\n<|im_start|>user\n"
        "<image_id>0</image_id><image>[image 1792x1008]</image><slice>[8 slices]</slice>\n"
        "<image>[image 597x336]</image>\n"
        "<image_id>1</image_id><image>[image 449x100]</image>\n"
        "Why?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


def test_recipe_b_slices_but_writes_no_numbers():
    text = shown(Turn((user(SCREEN, SCREEN),)), replace(ENGINE, recipe="B"))
    assert (text.count("[8 slices]"), text.count("image_id")) == (2, 0)


def test_a_follow_up_goes_on_with_the_next_number():
    first = Turn((user(SCREEN, FRAME, SCREEN),))
    held = Held(plan_turn(first, ENGINE).header, first.messages, "Yes", 1400)
    plan = plan_turn(Turn((*first.messages, REPLY, user(SCREEN))), ENGINE, held)
    assert (plan.opening, plan.prefills) == (None, ("<image_id>2</image_id>", SCREEN))


def test_only_a_frame_after_slices_is_made_too_small_to_slice():
    later = Picture(picture(336, 597), 336, 597, numbered=False)
    turn = Turn((user(FRAME, SCREEN, later),))
    sent = [step.piece for step in prompt_steps(plan_turn(turn, ENGINE), turn)]
    sizes = [(each.width, each.height) for each in sent if isinstance(each, Picture)]
    assert sizes == [(597, 336), (1792, 1008), (252, 448)]


def test_earlier_pictures_lose_tiles_first_and_before_any_history_goes():
    turn = Turn((user(*[SCREEN] * 6), REPLY, user(SCREEN, SCREEN)), max_tokens=None)
    prepared = prepare_turn(turn, [ENGINE], fit_history=True)
    assert [each.slices for each in prepared.turn.pictures] == [3] * 6 + [8] * 2
    assert not prepared.trimmed.exchanges
    (notice,) = prepared.turn.notices
    assert notice.reason == "fewer_tiles"
    assert "only 42 of the pictures' 72 tiles" in notice.message


pictures = st.builds(Picture, st.just(b""), st.integers(50, 1700), st.integers(50, 1000))


@given(
    st.lists(pictures, min_size=1, max_size=4),
    st.integers(1, 16),
    st.integers(0, 1500),
    st.sampled_from("AB"),
)
def test_tiles_and_numbers_never_cause_a_refusal(some, copies, words, recipe):
    turn = Turn((user(Text("好" * words), *some * copies),), max_tokens=None)
    engine = replace(ENGINE, recipe=recipe)
    try:
        lean = plan_turn(leanest(turn), engine)
    except RefusedError:
        with pytest.raises(RefusedError, match="context"):
            prepare_turn(turn, [engine])
        return
    fitted = prepare_turn(turn, [engine]).turn
    assert plan_turn(fitted, engine).reply_limit >= min(lean.reply_limit, 1000)
    lost = [each.slices for each in fitted.pictures] != [each.slices for each in turn.pictures]
    assert [notice.reason for notice in fitted.notices] == ["fewer_tiles"] * lost

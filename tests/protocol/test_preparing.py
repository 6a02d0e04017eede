from dataclasses import replace

import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.plan import Capabilities, Held, plan_turn
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.tools.offers import ReplyRules, Tool
from omni_ascend.protocol.turn import SILENT_SECOND, Message, Text, Turn

A = Capabilities(Vocabulary(), 2048, "A")
B = replace(A, recipe="B")
MUTE = A.without_speech("The vocoder fails.")
TOOLS = ReplyRules((Tool("look", "x " * 400),))


def asking(*parts, **options):
    return Turn((Message("user", parts),), **options)


def test_the_count_is_that_of_the_engines_recipe():
    turn = asking(SILENT_SECOND, SILENT_SECOND, SILENT_SECOND)
    by_a, by_b = (prepare_turn(turn, [engine]).prompt_tokens for engine in (A, B))
    assert by_a == plan_turn(turn, A).prompt_tokens < by_b == plan_turn(turn, B).prompt_tokens


def test_a_turn_that_fits_one_recipe_suits_only_such_engines():
    turn = asking(*[SILENT_SECOND] * 80)
    prepared = prepare_turn(turn, [B, A])
    assert prepared.suits(A) and not prepared.suits(B)
    with pytest.raises(RefusedError, match="context"):
        prepare_turn(turn, [B])


def test_speech_is_refused_only_if_no_engine_can_speak():
    turn = asking(Text("Hi"), speak=True)
    prepared = prepare_turn(turn, [MUTE, A])
    assert prepared.suits(A) and not prepared.suits(MUTE)
    with pytest.raises(RefusedError, match="vocoder"):
        prepare_turn(turn, [MUTE])


@pytest.mark.parametrize("fit_history", [False, True])
def test_tools_give_way_to_the_last_message(fit_history):
    roomy = prepare_turn(asking(Text("Hi")), [A], TOOLS, fit_history=fit_history)
    assert "look" in roomy.turn.guide and not roomy.left_out_tools
    crowded = prepare_turn(asking(Text("x " * 1500)), [A], TOOLS, fit_history=fit_history)
    assert crowded.left_out_tools and not crowded.turn.guide and not crowded.rules.tools


def test_history_that_may_be_fitted_gives_way_to_tools():
    old = (Message("user", (Text("x " * 1500),)), Message("assistant", (Text("Ok"),)))
    turn = Turn((*old, Message("user", (Text("Hi"),))))
    prepared = prepare_turn(turn, [A], TOOLS, fit_history=True)
    assert prepared.trimmed.exchanges == 1 and not prepared.left_out_tools


def test_the_queue_can_tell_a_follow_up_without_counting(monkeypatch):
    first = asking(Text("Hi"))
    held = Held(prepare_turn(first, [A]).header, first.messages, "Ok", 50)
    more = (Message("assistant", (Text("Ok"),)), Message("user", (Text("And?"),)))
    following = prepare_turn(Turn(first.messages + more), [A])
    other = prepare_turn(Turn(first.messages + more, system="New"), [A])
    monkeypatch.delattr(Vocabulary, "count_plain")
    assert following.continues(held, A) and not other.continues(held, A)


def test_a_stop_string_keeps_the_replys_warnings():
    tracker = ReplyTracker(plan_turn(asking(Text("Hi"), stops=("END",)), A), A.vocabulary)
    assert tracker.take("\n\nFine E") + tracker.take("ND" + "?" * 50) == "Fine "
    done = tracker.done()
    assert (done.text, done.finish_reason, done.completion_tokens) == ("Fine ", "stop", 2)
    assert [notice.reason for notice in done.warnings] == ["degenerate_output"]

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.errors import EngineError, RefusedError
from omni_ascend.media.pauses import split_at_pauses
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Notice
from omni_ascend.speech.prompts import Question
from omni_ascend.speech.transcription import PieceTranscription, missing_seconds, warnings_about
from tests.support.samples import with_pauses

WORDS, EMPTY, CUT = Done(" Hello "), Done("\n"), Done("Hel", finish_reason="length")
LOOP = Done("la la", finish_reason="length", warnings=(Notice("degenerate_output", "A loop."),))
BROKEN = EngineError("Damaged.", reason="degenerate_output")


def run(outcomes, sound=None):
    """The last outcome repeats. Returns what was heard, and the length of each clip sent."""
    (piece,) = split_at_pauses([with_pauses([4.5] * 4) if sound is None else sound])
    work, sent = PieceTranscription(piece, Question()), []
    while turn := work.next_turn():
        work.take(outcomes[min(len(sent), len(outcomes) - 1)])
        sent.append(round(turn.parts[-1].seconds))
    return work.heard, sent


@pytest.mark.parametrize(
    ("outcomes", "sent", "texts", "warning"),
    [
        ([WORDS], [20], ["Hello"], None),
        ([CUT], [20], ["Hel"], "from 0:00:00 to 0:00:20 was cut"),
        ([EMPTY, WORDS], [20, 20], ["Hello"], None),
        ([EMPTY, Done("...")], [20, 20], [], "from 0:00:00 to 0:00:20 is left out: there is sound"),
        ([LOOP, WORDS], [20, 10, 10], ["Hello"] * 2, None),
        ([Done("? ??"), WORDS], [20, 10, 10], ["Hello"] * 2, None),
        ([LOOP] * 4 + [WORDS], [20, 10, 5, 5, 10], ["Hello"], "0:00:00 to 0:00:10 is left out"),
        ([LOOP], [20, 10, 5, 5, 10, 5, 5], [], "from 0:00:00 to 0:00:20 is left out: the model"),
        ([replace(LOOP, text="")], [20, 10, 10], [], "to 0:00:20 is left out: the model"),
        ([BROKEN], [20, 10, 10], [], "from 0:00:00 to 0:00:20 is left out: the model"),
    ],
)
def test_what_each_answer_leads_to(outcomes, sent, texts, warning):
    heard, lengths = run(outcomes)
    assert lengths == sent
    assert [one.segment.text for one in heard if one.segment.text] == texts
    assert [warning in found for found in warnings_about(heard)] == ([True] if warning else [])


def test_a_piece_of_one_word_is_not_halved():
    heard, sent = run([LOOP], with_pauses([1]))
    assert (sent, missing_seconds(heard)) == ([1], 1)


def test_a_silent_half_is_neither_sent_nor_missed():
    heard, sent = run([LOOP, WORDS], with_pauses([4, 0], pause=12))
    assert (len(sent), len(heard), warnings_about(heard)) == (2, 2, [])


@pytest.mark.parametrize(
    ("kind", "reason"), [(EngineError, "engine_crashed"), (RefusedError, "input_crashes_engine")]
)
def test_another_failure_keeps_its_kind_and_gains_the_times(kind, reason):
    with pytest.raises(kind, match=r"from 0:00:00 to 0:00:10 failed\. Down\. Look\.") as raised:
        run([LOOP, kind("Down.", "Look.", reason=reason)])
    assert raised.value.reason == reason


def test_a_failure_that_every_piece_would_meet_is_raised_as_it_is():
    error = RefusedError("Wrong key.", reason="invalid_api_key")
    with pytest.raises(RefusedError) as raised:
        run([error])
    assert raised.value is error


@settings(max_examples=20)
@given(st.lists(st.sampled_from([WORDS, EMPTY, CUT, LOOP, BROKEN]), min_size=1, max_size=14))
def test_every_second_is_written_down_or_warned_of(outcomes):
    heard, sent = run(outcomes)
    assert len(sent) <= 14
    assert (heard[0].segment.start, heard[-1].segment.end) == (0, pytest.approx(19.8))
    assert all(one.segment.end == other.segment.start for one, other in pairwise(heard))
    assert all(bool(one.segment.text) != one.missing for one in heard)
    assert bool(warnings_about(heard)) == any(one.fault for one in heard)

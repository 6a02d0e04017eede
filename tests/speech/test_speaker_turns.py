from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import RefusedError
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.speaker_turns import SpeakerTurn, SpeakerTurns, check_names, count_of
from omni_ascend.speech.subtitles import Segment, to_srt, to_vtt


def turns_of(*spoken):
    return SpeakerTurns.of(SpeakerTurn(*one) for one in spoken)


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [
        ([(0, 2, "A"), (3, 5, "A"), (8, 9, "A")], [(0, 5, "A"), (8, 9, "A")]),
        ([(0, 9, "A"), (4, 5, "B")], [(0, 9, "A")]),
        ([(0, 4, "A"), (4.2, 4.3, "B"), (5, 9, "A")], [(0, 9, "A")]),
        ([(0, 4, "A"), (4.2, 4.7, "B"), (5, 9, "A")], [(0, 4, "A"), (4.2, 4.7, "B"), (5, 9, "A")]),
        ([(0, 8.8, "A"), (8.8, 9, "B"), (9, 12, "B")], [(0, 8.8, "A"), (8.8, 12, "B")]),
    ],
    ids=["pauses", "a remark within", "a blip", "a word", "a seam"],
)
def test_stretches_become_turns(spoken, expected):
    assert turns_of(*spoken).turns == expected


def test_a_piece_is_trimmed_to_its_speech_and_keeps_an_overlap():
    turns = turns_of((3, 30, "A"), (29, 35, "B"), (75, 78, "A"))
    assert turns.around() == [(29.5, 29.5), (55, 55)]
    pieces = [(0, 20, []), (20, 29.5, []), (29.5, 40, [(30, 36)]), (40, 55, []), (55, 80, [])]
    said = [turns.attribute(Segment(start, end, ""), speech) for start, end, speech in pieces]
    assert [(one.start, one.end, one.speaker) for one in said] == [
        (3, 20, "A"),
        (20, 30, "A"),
        (29, 36, "B"),
        (40, 55, "B"),
        (75, 78, "A"),
    ]


def test_an_earlier_piece_is_kept_only_if_it_is_one_speakers():
    turns = turns_of((0, 9, "A"), (11, 30, "B"))
    assert turns.around([(0, 10), (5, 15), (10, 20)]) == [(0, 10), (10, 20), (10, 10)]


@given(
    st.lists(st.tuples(st.floats(0, 40), st.floats(0.02, 9), st.sampled_from("ABC")), min_size=1)
)
def test_every_turn_gets_a_piece_of_its_own_and_cues_never_overlap(stretches):
    turns = turns_of(*((start, start + length, name) for start, length, name in stretches))
    edges = [0, *(cut for cut, _ in turns.around()), 50]
    assert all(end - start > 0.1 for start, end in pairwise(edges))
    said = [turns.attribute(Segment(*span, "Yes."), []) for span in pairwise(edges)]
    assert [one.speaker for one in said] == [turn.speaker for turn in turns.turns]
    cues = to_cues(said)
    assert len(cues) == len(said) and all(cue.start < cue.end for cue in cues)
    assert all(one.end <= other.start for one, other in pairwise(cues))


def test_subtitles_name_the_speaker_as_text():
    cues = to_cues([Segment(0, 2, "你好", "<b>A&B")])
    assert to_vtt(cues).splitlines()[3] == "<v &lt;b&gt;A&amp;B>你好"
    assert to_srt(cues).splitlines()[2] == "<\u200bb>A&B: 你好"


@pytest.mark.parametrize(("name", "most_lines"), [("Dr Montgomery", 2), ("名" * 15, 3)])
def test_a_name_counts_towards_the_width_of_a_cue(name, most_lines):
    text = "The train to the coast leaves at seven so we should all pack our bags tonight"
    cues = [
        cue.splitlines()[2:] for cue in to_srt(to_cues([Segment(0, 6, text, name)])).split("\n\n")
    ]
    assert max(map(len, cues)) <= most_lines
    assert max(len(line) for cue in cues for line in cue) <= 42
    assert " ".join(" ".join(cue).removeprefix(f"{name}: ") for cue in cues).strip() == text


def test_counts_and_names_are_checked():
    assert [count_of(one) for one in ("Auto", "3", 64)] == [None, 3, 64]
    assert check_names([" 张\u3000三 "]) == ["张 三"]
    for count in (0, 65, "two", True, 2.5, ""):
        with pytest.raises(RefusedError, match="1 to 64, or auto"):
            count_of(count)
    for names in ([" "], ["a" * 65], ["\x1b[2J"], ["Ann", "Ann "]):
        with pytest.raises(RefusedError):
            check_names(names)

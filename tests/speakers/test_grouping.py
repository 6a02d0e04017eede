import numpy as np
import pytest

from omni_ascend.speakers.grouping import who_spoke
from omni_ascend.speakers.listening import Voiceprint

VOICES = np.eye(192, dtype=np.float32)


def unit(vector):
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def speakers(voices, people=None, known=None, seconds=None):
    """A turn every 10 s, each about 0.8 like the others of its voice."""
    noise = np.random.default_rng(0).normal(0, 0.035, (len(voices), 192))
    voiceprints = [
        Voiceprint([(10 * at, 10 * at + length)], unit(voice + noise[at]), length)
        for at, (voice, length) in enumerate(zip(voices, seconds or [4] * len(voices), strict=True))
    ]
    return [turn.speaker for turn in who_spoke(voiceprints, people, known or {}).turns]


@pytest.mark.parametrize("people", [None, 3])
def test_people_are_lettered_as_they_appear(people):
    assert speakers(VOICES[[7, 2, 7, 5, 2]], people) == list("ABACB")


@pytest.mark.parametrize("people", [None, 4])
def test_somebody_who_returns_after_hours_keeps_the_letter(people):
    order = [0, 0, *[1, 2, 3] * 400, 0]
    assert speakers(VOICES[order], people) == ["ABCD"[one] for one in order]


def test_the_count_parts_voices_that_auto_takes_for_one():
    voices = [VOICES[0], unit(VOICES[0] + VOICES[1])] * 6
    assert speakers(voices) == ["A"] * 12
    assert speakers(voices, 2) == list("AB") * 6


def test_a_count_that_is_too_low_joins_the_most_alike():
    voices = [VOICES[0], VOICES[1], unit(0.4 * VOICES[0] + VOICES[2])] * 2
    assert speakers(voices, 2) == list("ABA") * 2


@pytest.mark.parametrize("people", [None, 2])
def test_a_cough_is_nobody_new(people):
    voices = [*VOICES[[0, 1, 0, 1]], unit(0.4 * VOICES[0] + VOICES[9])]
    assert speakers(voices, people, seconds=[4, 4, 4, 4, 0.6]) == list("ABABA")


def test_known_names_go_only_to_those_who_sound_so():
    known = {"张三": VOICES[1], "Absent": VOICES[9], "A": VOICES[2], "Twin": VOICES[1] * 0.9}
    assert speakers(VOICES[[0, 1, 2, 0]], known=known) == ["B", "张三", "A", "B"]


def test_letters_go_on_after_z():
    assert speakers(VOICES[:28])[-3:] == ["Z", "AA", "AB"]


def test_a_recording_without_a_voice_is_one_persons():
    assert speakers([], 3) == ["A"]
    assert speakers(VOICES[:1], 3, seconds=[0.25]) == ["A"]

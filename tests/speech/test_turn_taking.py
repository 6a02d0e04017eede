import pytest

from omni_ascend.protocol.events import AudioDelta, Done, Listening, TextDelta
from omni_ascend.speech.turn_taking import TurnTaking


def speech(seconds):
    return AudioDelta(bytes(int(96_000 * seconds)))


def step(course, now, *events, voiced=False):
    moments = course.send(now, voiced=voiced)
    moments += [moment for event in events for moment in course.receive(now, event, None)]
    return [(moment.kind, moment.seconds) for moment in moments]


def test_an_interruption_drops_what_is_buffered_and_what_comes_late():
    course = TurnTaking()
    step(course, 1, TextDelta("a"), Done("a"), speech(4))
    assert step(course, 2, Listening(), speech(1), voiced=True) == [
        ("listen", 0),
        ("dropped", 3),
        ("audio", 1),
        ("dropped", 1),
    ]
    assert step(course, 3, TextDelta("b"), Done("b"), speech(1)) == [("text", 0), ("audio", 1)]


@pytest.mark.parametrize(("buffered", "dropped"), [(2, []), (5, [("dropped", 2.5)])])
def test_in_silence_the_last_words_are_still_played(buffered, dropped):
    course = TurnTaking()
    step(course, 1, TextDelta("a"), Done("a"), speech(buffered))
    assert step(course, 2, Listening(), speech(1)) == [("listen", 0), *dropped, ("audio", 1)]


def test_a_lag_is_told_when_it_begins_and_doubles_and_returns():
    course = TurnTaking()
    assert [lag for now in range(13) for _, lag in step(course, now)] == [3, 6, 12]
    course.receive(13, Listening(), 13)
    assert [lag for now in range(14, 19) for _, lag in step(course, now)] == [3]


def test_lost_answers_are_no_lag():
    course = TurnTaking()
    for number in range(1, 20):
        assert course.send(number, voiced=True) == []
        if number % 2:
            course.receive(number, Listening(), number)


@pytest.mark.parametrize(
    ("answers", "cut"),
    [(["", "", "Yes,", "it is.", "", "", ""], False), (["1, 2,", "3, 4,", *["on and"] * 3], True)],
)
def test_it_concludes_when_nothing_new_comes_after_the_input(answers, cut):
    course = TurnTaking()
    for _ in range(5):
        step(course, 0, Listening())
    course.end_input()
    for text in answers:
        assert not course.concluded
        step(course, 0, *([TextDelta(text), Done(text)] if text else [Listening()]))
    assert course.concluded
    assert bool(course.finish(0)) == cut


def test_a_slow_vocoder_is_waited_for():
    course = TurnTaking()
    assert course.speech_is_over(0)
    step(course, 1, TextDelta("a"), Done("a"))
    assert not course.speech_is_over(5)
    course.receive(5, speech(1), 1)
    assert (course.speech_is_over(9), course.speech_is_over(12)) == (False, True)

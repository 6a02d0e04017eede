import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.speech.playback import SpokenReply


@pytest.mark.parametrize(
    ("text", "played", "heard"),
    [
        ("one two three four", 0, ""),
        ("one two three four", 600, "one two"),
        ("one two three four", 990, "one two three four"),
        ("今天天气很好，出门吧", 500, "今天天气很"),
        ("Привет, дорогой друг", 600, "Привет,"),
    ],
)
def test_only_whole_words_that_were_played_count(text, played, heard):
    assert SpokenReply(text, 1000).heard(played) == heard


def test_text_that_ran_ahead_of_its_sound_was_not_heard():
    assert SpokenReply("word " * 100, 1000, whole=False).heard(5000) == "word word word"
    assert SpokenReply("word " * 100, 0, whole=False).heard(5000) == ""


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text("ab 1.好", max_size=30),
    st.booleans(),
    st.lists(st.floats(0, 4000), min_size=3, max_size=3),
)
def test_playing_on_only_adds_to_what_was_heard(text, whole, times):
    reply = SpokenReply(text, times[0], whole)
    less, more = map(reply.heard, sorted(times[1:]))
    assert text.startswith(more) and more.startswith(less)

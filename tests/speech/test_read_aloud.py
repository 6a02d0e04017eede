import pytest

from omni_ascend.errors import EngineError
from omni_ascend.protocol.events import AudioDelta, Done, TextDelta
from omni_ascend.reasons import Reason
from omni_ascend.speech.reading import Passage, ReadAloud

TEXT = "The quick brown fox jumps over the lazy dog"


def read(lengths, text=TEXT, **options):
    """The passages, from a model that says the right words in speech of these lengths."""
    reading, parts = ReadAloud(text, None, "", **options), []
    for seconds in lengths:
        said = reading.next_turn().parts[0].text.partition(" ")[2]
        for event in (TextDelta(said), AudioDelta(bytes(round(96_000 * seconds))), Done(said)):
            parts += reading.take(event)
    assert not reading.next_turn()
    return [part for part in parts if isinstance(part, Passage)]


def test_speech_too_short_for_its_words_is_read_again():
    (passage,) = read([0.02, 2.5], live=False)
    assert (passage.end, passage.cut, passage.warnings) == (2.5, False, ())


def test_speech_that_stays_too_short_is_reported():
    (passage,) = read([0.02, 0.02], live=False)
    assert passage.cut
    assert [notice.message for notice in passage.warnings] == [
        "The speech is incomplete: 0.02 s cannot hold 43 characters."
    ]


def test_speech_that_is_too_short_fails_where_no_warning_can_be_given():
    with pytest.raises(EngineError) as caught:
        read([0.02], live=True, strict=True)
    assert caught.value.reason == Reason.SPEECH_INCOMPLETE


def test_hidden_words_are_named_once():
    first, second = read([20, 20], "<!-- draft -->\n" + f"{TEXT}. " * 8, live=False)
    assert [notice.reason for notice in first.warnings] == [Reason.TEXT_NOT_READ]
    assert (second.warnings, second.start, second.end) == ((), 20, 40)

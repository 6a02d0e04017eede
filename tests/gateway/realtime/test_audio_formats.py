import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.voice_sessions.audio_formats import (
    AudioFormat,
    AudioInput,
    AudioOutput,
    read_format,
)
from omni_ascend.support.validation import FieldError

FORMATS = [
    AudioFormat(),
    AudioFormat(rate=16_000),
    AudioFormat("audio/pcmu", 8000),
    AudioFormat("audio/pcma", 8000),
]


def tone(rate):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)).astype("<f4")


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize("audio_format", FORMATS)
def test_a_tone_keeps_its_length_pitch_and_level_out_and_in_again(audio_format, rough):
    output, source = AudioOutput(audio_format), AudioInput(audio_format, rough=rough)
    for _ in range(2):
        data = output.feed(tone(24_000).tobytes()) + output.finish()
        assert audio_format.seconds(len(data)) == 1
        heard = np.concatenate([source.feed(data), source.finish()])
        assert heard.dtype == np.float32 and len(heard) == 16_000
        assert np.abs(heard - tone(16_000))[200:-200].max() < 0.03


@pytest.mark.parametrize(
    ("kind", "codes"), [("audio/pcmu", b"\xff\x80\x00"), ("audio/pcma", b"\xd5\xaa\x2a")]
)
def test_silence_and_both_peaks_have_the_codes_of_the_standard(kind, codes):
    for level, code in zip((0, 1, -1), codes, strict=True):
        data = AudioOutput(AudioFormat(kind, 8000)).feed(np.full(24_000, level, "<f4").tobytes())
        assert data[4000] == code


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sampled_from(FORMATS), st.lists(st.binary(max_size=301), max_size=8))
def test_where_a_stream_is_cut_changes_nothing(audio_format, pieces):
    cut, whole = AudioInput(audio_format), AudioInput(audio_format)
    in_pieces = np.concatenate([*map(cut.feed, pieces), cut.finish()])
    at_once = np.concatenate([whole.feed(b"".join(pieces)), whole.finish()])
    np.testing.assert_allclose(in_pieces, at_once, atol=1e-5)


@pytest.mark.parametrize(
    ("value", "field"),
    [
        ({"type": "audio/opus"}, "format.type"),
        ({"type": "audio/pcm", "rate": 44_100}, "format.rate"),
        ({"type": "audio/pcmu", "rate": 24_000}, "format.rate"),
    ],
)
def test_a_format_that_is_not_offered_is_refused_by_name(value, field):
    with pytest.raises(FieldError) as caught:
        read_format(Fields(value, "format"))
    assert caught.value.field == field

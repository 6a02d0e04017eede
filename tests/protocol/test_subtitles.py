import html

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.speech.subtitles import Segment, join_text, to_srt, to_vtt

SEGMENTS = [Segment(0, 59.9996, "One"), Segment(60, 61, " "), Segment(3600.25, 3723.5, "二")]
HOSTILE = st.lists(
    st.sampled_from(["\n\n", "\r", "-", "-->", ">", "<b>", "&lt;", "\u2028", "\0", "1"]) | st.text()
).map("".join)


def test_srt_numbers_the_cues_that_have_text():
    assert to_srt(SEGMENTS) == (
        "1\n00:00:00,000 --> 00:01:00,000\nOne\n\n2\n01:00:00,250 --> 01:02:03,500\n二\n\n"
    )


def test_vtt_has_a_header_even_without_cues():
    assert to_vtt([]) == "WEBVTT\n\n"
    assert to_vtt(SEGMENTS[2:]) == "WEBVTT\n\n01:00:00.250 --> 01:02:03.500\n二\n\n"


@given(HOSTILE)
def test_no_text_can_end_a_cue_or_forge_another(text):
    segments = [Segment(0, 1, "a" + text), Segment(1, 2, "b")]
    for document in (to_srt(segments), to_vtt(segments)):
        assert len(document.splitlines()) in (8, 9)
        assert document.count("\n\n") == 2 + document.startswith("WEBVTT")
        assert document.count("-->") == 2
        assert "<b>" not in document


def test_vtt_shows_markup_as_it_was_said():
    text = "a < b &amp; <i>c</i>"
    assert html.unescape(to_vtt([Segment(0, 1, text)]).splitlines()[3]) == text


def test_joining_adds_spaces_only_where_the_script_has_them():
    texts = ["Hello.", " World ", "", "你好。", "世界", "再见"]
    assert join_text(Segment(0, 1, text) for text in texts) == "Hello. World 你好。世界再见"

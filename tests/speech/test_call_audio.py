import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.speech.call_audio import Chunker, Playout

SECOND_IN, SECOND_OUT = 64_000, 96_000


@given(st.lists(st.integers(1, 48_000), max_size=8))
def test_a_client_that_keeps_real_time_is_heard_whole_and_without_added_silence(lengths):
    chunker, now, sent, heard = Chunker(), 0, b"", b""
    for number, samples in enumerate(lengths, 1):
        sent += (pcm := bytes([number]) * 4 * samples)
        chunker.add(now, pcm)
        now += samples / 16_000
        while clip := chunker.take(now + 0.5):
            heard += clip.pcm
    assert heard == sent[: len(sent) // SECOND_IN * SECOND_IN]


def test_silence_follows_the_last_sound_a_second_at_a_time():
    chunker = Chunker()
    assert not chunker.take(100)
    chunker.add(100, b"\1" * 6400)
    assert chunker.take(101).pcm == b"\1" * 6400 + bytes(SECOND_IN - 6400)
    assert not chunker.take(101.9)
    assert chunker.take(102).pcm == bytes(SECOND_IN)


def test_text_is_placed_after_the_speech_that_is_still_to_play():
    playout = Playout()
    playout.add(b"\1" * 2 * SECOND_OUT)
    assert playout.next_frame(speaking=True) == b"\1" * 9600
    assert playout.place_text() == pytest.approx((2, 3))
    playout.clear()
    assert playout.next_frame(speaking=True) == bytes(9600)
    assert playout.place_text() == pytest.approx((3, 3))


def test_gaps_count_only_within_a_reply_and_are_told_at_each_doubling():
    playout, told = Playout(), []
    for speaking in [True] * 25 + [False] * 50 + [True] * 70:
        playout.next_frame(speaking=speaking)
        told.append(round(playout.gap_to_tell()))
    assert list(filter(None, told)) == [3, 6]
    assert not any(told[:100])

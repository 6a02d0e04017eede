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


def play_text(playout, frames):
    shares = []
    for _ in range(frames):
        shares.append(playout.next_text())
        playout.next_frame(speaking=True)
    return shares


@given(st.lists(st.text(min_size=2, max_size=40), min_size=1, max_size=6))
def test_text_written_once_a_second_comes_whole_and_without_long_gaps(seconds):
    playout, shares = Playout(), []
    for text in seconds:
        playout.add_text(text)
        shares += play_text(playout, 10)
    assert "".join(shares) == "".join(seconds)
    assert all(any(shares[at : at + 6]) for at in range(len(shares) - 5))


def test_text_keeps_step_with_the_speech_that_is_held_and_is_dropped_with_it():
    playout = Playout()
    for text in ("one  ", "two  ", "three"):
        playout.add_text(text)
        playout.add(b"\1" * SECOND_OUT)
    assert "".join(play_text(playout, 20)) == "one  two  "
    playout.clear()
    assert playout.next_frame(speaking=True) == bytes(9600)
    assert not any(play_text(playout, 20))


def test_gaps_count_only_within_a_reply_and_are_told_at_each_doubling():
    playout, told = Playout(), []
    for speaking in [True] * 25 + [False] * 50 + [True] * 70:
        playout.next_frame(speaking=speaking)
        told.append(round(playout.gap_to_tell()))
    assert list(filter(None, told)) == [3, 6]
    assert not any(told[:100])

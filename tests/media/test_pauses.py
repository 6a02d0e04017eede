from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.media.parts import audio_parts
from omni_ascend.media.pauses import cut_at_pauses, halve, split_at_pauses
from tests.support.narration import cuts_inside, dictation
from tests.support.samples import silence, tone, with_pauses
from tests.support.voices import at_level, needs_espeak, pink_noise, speech


def hiss(seconds, level):
    return np.random.default_rng(1).normal(0, level, round(seconds * 16_000)).astype(np.float32)


@pytest.mark.parametrize(("amplitude", "noise"), [(0.5, 0), (0.5, 0.05), (0.004, 0.0002)])
@pytest.mark.parametrize("pause", [0.1, 0.6, 3])
def test_cuts_fall_in_pauses(amplitude, noise, pause):
    clean = with_pauses([7, 11, 5, 13, 9, 17, 6, 12], pause, amplitude=amplitude)
    pieces = list(split_at_pauses([clean + hiss(len(clean) / 16_000, noise)]))
    assert 4 <= len(pieces) <= 8
    assert not any(piece.silent for piece in pieces)
    for piece in pieces[1:]:
        cut = round(piece.start * 16_000)
        assert not clean[cut - 80 : cut + 80].any()


@settings(max_examples=15)
@given(
    st.lists(st.floats(0.001, 5), min_size=1, max_size=6),
    st.integers(100, 100_000),
    st.floats(0.5, 4),
)
def test_every_sample_is_in_one_piece_whatever_the_blocks(lengths, block, longest):
    samples = with_pauses(lengths)
    blocks = (samples[at : at + block] for at in range(0, len(samples), block))
    pieces = list(split_at_pauses(blocks, longest))
    assert np.array_equal(np.concatenate([piece.samples for piece in pieces]), samples)
    assert [one.end for one in pieces] == [one.end for one in split_at_pauses([samples], longest)]
    assert (pieces[0].start, pieces[-1].end) == (0, len(samples) / 16_000)
    assert all(before.end == after.start for before, after in pairwise(pieces))
    assert all(len(piece.samples) <= longest * 16_000 for piece in pieces)
    assert len(pieces) == 1 or len(pieces[-1].samples) > longest * 3_990


def test_speech_is_cut_at_about_twenty_seconds():
    phrases = np.random.default_rng(1).uniform(1, 6, 50)
    *lengths, _ = (piece.end - piece.start for piece in split_at_pauses([with_pauses(phrases)]))
    assert 19 <= np.median(lengths) <= 21
    assert max(lengths) <= 22


@settings(max_examples=15)
@given(
    st.lists(st.floats(0.001, 3), min_size=1, max_size=6),
    st.integers(100, 100_000),
    st.randoms(),
)
def test_pieces_of_another_cut_are_kept_by_their_rounded_times(lengths, block, chance):
    samples = with_pauses(lengths)
    earlier = [(round(one.start, 3), round(one.end, 3)) for one in split_at_pauses([samples], 2.8)]
    keep = [times for times in earlier if chance.random() < 0.6]
    blocks = (samples[at : at + block] for at in range(0, len(samples), block))
    pieces = list(split_at_pauses(blocks, 2.2, keep=keep))
    assert np.array_equal(np.concatenate([piece.samples for piece in pieces]), samples)
    found = [(round(piece.start, 3), round(piece.end, 3)) for piece in pieces]
    assert set(keep) <= set(found)
    assert all(end - start < 2.202 for start, end in set(found) - set(keep))
    assert not (earlier[-1] in keep and found[-1] != earlier[-1])


@needs_espeak
def test_under_loud_noise_fewer_words_are_cut_than_by_loudness():
    samples, words = dictation(30, snr=-5, seed=1)
    by_loudness = np.cumsum([len(clip) / 16_000 for clip in cut_at_pauses([samples])])[:-1]
    cuts = [piece.start for piece in split_at_pauses([samples])][1:]
    assert cuts_inside(words, cuts) < cuts_inside(words, by_loudness)


def test_a_faint_speaker_after_a_loud_one_is_not_taken_for_a_pause():
    samples = np.concatenate([speech(14), silence(0.5), at_level(speech(12), -58)])
    first, second = split_at_pauses([samples])
    assert 14 <= first.end <= 14.6
    assert second.speech[0][0] == pytest.approx(14.5, abs=0.3)


def test_a_piece_is_halved_in_a_pause_and_keeps_its_times():
    _, piece = split_at_pauses([with_pauses([20, 8, 11])], keep=[(0, 20.3)])
    first, second = halve(piece)
    assert (first.start, first.end, second.end) == (20.3, second.start, piece.end)
    assert 28.6 < first.end < 29.2
    assert np.array_equal(np.concatenate([first.samples, second.samples]), piece.samples)


def test_pieces_come_before_the_recording_ends():
    blocks = iter([tone(1)] * 100)
    next(split_at_pauses(blocks))
    assert len(list(blocks)) >= 60


def test_no_samples_give_no_pieces():
    assert not list(split_at_pauses([silence(0)]))


@pytest.mark.parametrize(
    ("samples", "silent"),
    [
        (silence(5), True),
        (silence(5) + 0.1, True),
        (hiss(5, 0.001), True),
        (pink_noise(20, -61), True),
        (pink_noise(5, -61) + tone(5, 50, amplitude=0.002), True),
        (tone(0.0001, amplitude=0.002), True),
        (pink_noise(5, -30), False),
        (pink_noise(5, -65) + np.concatenate([at_level(speech(1), -60), silence(4)]), False),
        (tone(5, amplitude=0.001), False),
        (np.concatenate([silence(15), tone(0.1, amplitude=0.005), silence(5)]), False),
        (hiss(5, 0.001) + np.concatenate([tone(1, amplitude=0.003), silence(4)]), False),
    ],
)
def test_only_silence_is_silent(samples, silent):
    assert [piece.silent for piece in split_at_pauses([samples])] == [silent]


def test_twenty_four_seconds_are_one_part_and_one_sample_more_is_two():
    samples = tone(25)[:384_001]
    assert [part.pcm for part in audio_parts(samples[:-1])] == [samples[:-1].tobytes()]
    first, second = audio_parts(samples)
    assert first.pcm + second.pcm == samples.tobytes()
    assert second.seconds >= 2


def test_a_very_short_clip_is_padded():
    (part,) = audio_parts(tone(0.01))
    assert part.pcm == np.concatenate([tone(0.01), silence(0.19)]).tobytes()

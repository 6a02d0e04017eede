import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.errors import MediaError
from omni_ascend.media.audio import from_array
from omni_ascend.media.mixing import resampled
from omni_ascend.media.vad import WINDOW_SAMPLES, VoiceDetector
from omni_ascend.voices.excerpt import pick_excerpt
from tests.support.samples import silence
from tests.support.stored_voices import speech


def pick(*parts):
    samples = np.concatenate(parts).astype(np.float32)
    return pick_excerpt(samples, VoiceDetector().feed(samples), "me.wav")


def clipped(samples, gain=5):
    return np.clip(samples / np.abs(samples).max() * gain, -1, 1)


def clipped_at_48_khz(gain):
    loud = clipped(np.concatenate([*resampled([speech(2)], 16000, 48000)]), gain)
    return from_array(loud / 2, 48000)


def crest(samples):
    return np.abs(samples).max() / samples.std()


@pytest.mark.parametrize(
    ("make", "reason", "word"),
    [
        (lambda: silence(8), "clip_silent", "silent"),
        (lambda: np.random.default_rng(0).normal(0, 0.05, 80000), "clip_silent", "no speech"),
        (lambda: speech()[:100], "clip_too_short", "too short"),
        (lambda: np.append(speech()[:24000], silence(8)), "clip_too_short", "too short"),
        (lambda: clipped(speech(2)), "clip_clipped", "clipped"),
        (lambda: clipped_at_48_khz(5), "clip_clipped", "clipped"),
        (lambda: clipped_at_48_khz(20), "clip_clipped", "clipped"),
    ],
)
def test_a_useless_recording_is_refused_by_name(make, reason, word):
    with pytest.raises(MediaError, match=f"me.wav .*{word}") as refusal:
        pick(make())
    assert refusal.value.reason == reason


def test_pauses_do_not_use_up_the_seconds():
    excerpt = pick(silence(5), speech(3, pause=4))
    assert 5 <= len(excerpt) / 16000 <= 6.02
    assert (VoiceDetector().feed(excerpt) > 0.5).mean() > 0.75


def test_clean_speech_is_preferred_to_clipped():
    excerpt = pick(clipped(speech(2)), speech(2), clipped(speech(2)))
    assert crest(excerpt) == pytest.approx(crest(speech()), rel=0.15)


def test_the_level_does_not_depend_on_the_recording():
    assert pick(speech() / 8).std() == pytest.approx(pick(speech()).std(), rel=0.05)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(1, 300)), max_size=5))
def test_any_pattern_of_speech_gives_a_clip_of_a_safe_length(runs):
    probabilities = [p for pause, words in runs for p in [0.0] * pause + [0.9] * words] + [0.9] * 63
    noise = np.random.default_rng(0).laplace(0, 0.05, len(probabilities) * WINDOW_SAMPLES + 7)
    excerpt = pick_excerpt(noise.astype("f4"), np.array(probabilities, "f4"), "noise")
    assert 2 <= len(excerpt) / 16000 <= 6.02
    assert np.abs(excerpt).max() < 1

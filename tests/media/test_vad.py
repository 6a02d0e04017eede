import subprocess
import sys

import numpy as np
import pytest

from omni_ascend.media.vad import WINDOW_SAMPLES, VoiceDetector
from tests.support.samples import silence, tone
from tests.support.voices import at_level, needs_espeak, pink_noise, speech, spoken


def speech_share(samples):
    return np.mean(VoiceDetector().feed(samples) > 0.5)


@pytest.mark.parametrize("dbfs", [-20, -45])
def test_speech_is_found(dbfs):
    assert speech_share(at_level(speech(), dbfs)) > 0.9


@needs_espeak
def test_generated_speech_is_found():
    assert speech_share(spoken("The train leaves at seven in the morning")) > 0.8


def test_other_sound_is_not_speech():
    for sound in (silence(2), tone(2), pink_noise(2, -25)):
        assert speech_share(sound) < 0.05


def test_streams_are_apart_and_blocks_may_end_anywhere():
    samples = speech(1)
    whole = VoiceDetector().feed(samples)
    assert len(whole) == len(samples) // WINDOW_SAMPLES
    detector, neighbour, parts = VoiceDetector(), VoiceDetector(), []
    for block in np.split(samples, [0, 1, 300, 512, 5000]):
        parts.append(detector.feed(block))
        neighbour.feed(tone(0.1))
    assert np.array_equal(np.concatenate(parts), whole)
    detector.reset()
    assert np.array_equal(detector.feed(samples), whole)


def test_it_starts_no_thread_and_sets_no_variable_that_an_engine_would_inherit():
    program = """
import os, subprocess, numpy, psutil
from concurrent.futures import ThreadPoolExecutor
from omni_ascend.media.vad import VoiceDetector
def state():
    return psutil.Process().num_threads(), subprocess.check_output("env")
with ThreadPoolExecutor(1) as worker:
    worker.submit(int).result()
    before, detector, samples = state(), VoiceDetector(), numpy.zeros(2048, "f4")
    detector.feed(samples)
    worker.submit(detector.feed, samples).result()
    assert state()[0] <= before[0] and state()[1] == before[1]
"""
    subprocess.run([sys.executable, "-c", program], check=True)

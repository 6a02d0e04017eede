"""Sound that a voice detector takes for speech, and noise that it does not. All at 16 kHz."""

import io
import shutil
import subprocess
from functools import cache
from importlib.resources import files

import numpy as np
import pytest

from tests.support.samples import RATE

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")


def speech(seconds=None):
    """The check's sentence without its silent ends (3 s), or `seconds` of it, repeated."""
    sentence = _recorded_sentence()
    return sentence.copy() if seconds is None else np.resize(sentence, round(seconds * RATE))


def spoken(text, voice="en-us", words_a_minute=165):
    """`text` in espeak-ng's voice ("cmn" is Mandarin), without silent ends. See `needs_espeak`."""
    import soundfile
    import soxr

    command = ["espeak-ng", "--stdout", "--stdin", "-v", voice, "-s", str(words_a_minute)]
    wav = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return _trimmed(soxr.resample(samples, rate, RATE))


def pink_noise(seconds, dbfs, seed=0):
    count = round(seconds * RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=count))
    frequencies = np.maximum(np.fft.rfftfreq(count, 1 / RATE), 20)
    return at_level(np.fft.irfft(spectrum / np.sqrt(frequencies), count), dbfs)


def at_level(samples, dbfs):
    return (samples * 10 ** (dbfs / 20) / np.sqrt(np.mean(np.square(samples)))).astype(np.float32)


@cache
def _recorded_sentence():
    import soundfile

    clip = files("omni_ascend") / "evaluation/check/assets/spoken-clip.flac"
    return _trimmed(soundfile.read(str(clip), dtype="float32")[0])


def _trimmed(samples):
    audible = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    return samples[audible[0] : audible[-1] + 1]

"""A meeting of three Piper voices in a noisy room, with the true times of each."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
# In the layout of the repository rhasspy/piper-voices.
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
# Each voice records this much, so that ten minutes need hardly any sentence twice.
_SECONDS_A_VOICE = 190
_WHO = ("Our team", "The supplier", "The finance office", "Nobody here", "The northern branch")
_DID = ("has reviewed", "will postpone", "wants to simplify", "never approved", "asked about")
_WHAT = ("the budget", "next year's schedule", "both contracts", "the hiring plan", "that report")
_WHY = (
    "",
    " before Friday",
    ", because the figures changed again last week",
    ", although the customers seem happy enough",
    ", and I think that we should talk about it today",
)
_REMARKS = ("Yes, exactly.", "I agree.", "Why is that?", "Not yet.", "Thank you.", "Go on, please.")
_EDGE = RATE // 100

Spoken = tuple[float, float, str]


def write_meeting(path: Path, seconds: float, voices: Path, kept: Path) -> list[Spoken]:
    """Each turn, from its first word to its last.

    `voices` holds Piper's models, and what they said is `kept` for later runs.
    """
    random = np.random.default_rng(1)
    sentences = {name: _sentences(name, voices, kept) for name in VOICES}
    said = {name: count() for name in VOICES}
    truth: list[Spoken] = []
    held, name = np.zeros(RATE, np.float32), VOICES[0]
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        while file.frames < seconds * RATE:
            name = random.choice([other for other in VOICES if other != name])
            # One turn in seven starts before the last has ended.
            gap = -random.uniform(0.1, 0.4) if random.random() < 1 / 7 else random.uniform(0.1, 1)
            level = random.uniform(0.02, 0.08)
            begins = (file.frames + len(held)) / RATE + gap
            for _ in range(random.choice([1, 1, 2, 3, 6])):
                clip = sentences[name][next(said[name]) % len(sentences[name])]
                start = len(held) + round(gap * RATE)
                held = np.pad(held, (0, max(0, start + len(clip) - len(held))))
                held[start : start + len(clip)] += clip * level / clip.std()
                gap = random.uniform(0.15, 0.5)
            truth.append((begins, (file.frames + len(held)) / RATE, str(name)))
            file.write(held[:-RATE] + random.normal(0, 0.002, len(held) - RATE))
            held = held[-RATE:]
        file.write(held)
    return truth


def _sentences(name: str, voices: Path, kept: Path) -> list[np.ndarray]:
    path = kept / f"{name}.npz"
    if not path.exists():
        np.savez(path, *_synthesise(next(voices.rglob(f"{name}.onnx")), VOICES.index(name)))
    return list(np.load(path).values())


def _synthesise(model: Path, seed: int) -> Iterator[np.ndarray]:
    from piper import PiperVoice

    voice, random, samples = PiperVoice.load(model), np.random.default_rng(seed), 0
    while samples < _SECONDS_A_VOICE * RATE:
        who, did, what, why = (random.choice(words) for words in (_WHO, _DID, _WHAT, _WHY))
        text = random.choice(_REMARKS) if random.random() < 0.15 else f"{who} {did} {what}{why}."
        (chunk,) = voice.synthesize(str(text))
        clip = soxr.resample(chunk.audio_float_array, chunk.sample_rate, RATE)
        power = np.convolve(clip**2, np.ones(_EDGE), "same")
        loud = np.flatnonzero(power > 1e-3 * power.max())
        samples += loud[-1] - loud[0]
        yield clip[loud[0] : loud[-1]]

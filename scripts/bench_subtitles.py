#!/usr/bin/env python3
"""Measure subtitle times and cuts on espeak-ng's speech, whose true times are known.

The transcript is faultless, so this says nothing about the model. Exits 1 if a median error
reaches 0.5 s, or if the detector cuts more words than loudness alone.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from omni_ascend.media.pauses import cut_at_pauses, split_at_pauses
from tests.support.narration import SENTENCES, cue_errors, cuts_inside, dictation, narration
from tests.support.samples import RATE

TARGET_SECONDS = 0.5


def cues_are_on_time() -> bool:
    medians = []
    for voice in SENTENCES:
        for snr in (None, 5):
            errors = cue_errors(*narration(voice, 60, snr))
            median, ninetieth = np.percentile(errors, [50, 90])
            noise = "clean" if snr is None else f"noise {snr} dB below"
            print(f"{voice}, {noise}: median error {median:.2f} s, 90th centile {ninetieth:.2f} s")
            medians.append(median)
    return max(medians) < TARGET_SECONDS


def fewer_words_are_cut() -> bool:
    totals = {"loudness": 0, "detector": 0}
    for snr in (5, 0, -5):
        samples, words = dictation(130, snr)
        by_detector = [piece.samples for piece in split_at_pauses([samples])]
        for name, clips in zip(totals, (cut_at_pauses([samples]), by_detector), strict=True):
            lengths = [len(clip) / RATE for clip in clips]
            inside = cuts_inside(words, np.cumsum(lengths[:-1]))
            totals[name] += inside
            print(
                f"speech {snr:+} dB over noise, by {name}: {inside} of {len(lengths) - 1} cuts "
                f"in words; median piece {np.median(lengths):.1f} s, longest {max(lengths):.1f} s"
            )
    return totals["detector"] <= totals["loudness"]


if __name__ == "__main__":
    sys.exit(0 if all([cues_are_on_time(), fewer_words_are_cut()]) else 1)

"""Where a user's spoken turns begin and end, from a voice detector's verdict on each window.

There is no clock: time is a position in the stream, in samples at 16 kHz.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from omni_ascend.media.vad import WINDOW_SAMPLES
from omni_ascend.protocol.turn import INPUT_RATE

SAMPLES_PER_MS = INPUT_RATE // 1000
# About 0.1 s: shorter than any word, and longer than a click.
_ONSET_WINDOWS = 3
# A pause begins only this far below the threshold, so that a soft syllable does not start one.
_HYSTERESIS = 0.7
_BREATH_MS = 100


@dataclass(frozen=True)
class DetectionRules:
    threshold: float = 0.5
    prefix_padding_ms: int = 300
    silence_duration_ms: int = 500
    idle_timeout_ms: int | None = None
    # A turn that has lasted so long ends at the next breath.
    hurry_after_ms: int | None = None


@dataclass(frozen=True)
class SpeechStarted:
    """`start` includes the padding, but never reaches into the turn before."""

    start: int


@dataclass(frozen=True)
class SpeechStopped:
    """`end` includes the silence."""

    start: int
    end: int


@dataclass(frozen=True)
class TimedOut:
    """Nobody spoke from the end of a reply to `end`."""

    start: int
    end: int


Detection = SpeechStarted | SpeechStopped | TimedOut


class TurnDetector:
    """Judges the stream from `position` on. A turn is ended once it has `longest` samples."""

    def __init__(self, rules: DetectionRules, position: int, longest: int) -> None:
        self.rules = rules
        self.position = position
        # Of the turn in progress.
        self.start: int | None = None
        self._longest = longest
        self._last_end = position
        self._onset = 0
        self._pause_from: int | None = None
        self._idle_from: int | None = None

    def feed(self, probabilities: Iterable[float]) -> Iterator[Detection]:
        for probability in probabilities:
            self.position += WINDOW_SAMPLES
            if self.start is None:
                found = self._wait_for_speech(probability)
            else:
                found = self._wait_for_pause(self.start, probability)
            if found:
                yield found

    def expect_speech_from(self, position: int | None) -> None:
        """Where a reply will have been played, and the idle timeout begins. None stops it."""
        self._idle_from = position if self.start is None else None

    @property
    def next_decision(self) -> int:
        """No speech can start or stop before this position, so sound can be judged in batches."""
        if self.start is None:
            return self.position + (_ONSET_WINDOWS - self._onset) * WINDOW_SAMPLES
        pause_from = self.position if self._pause_from is None else self._pause_from
        end = min(pause_from + self._silence, self.start + self._longest - WINDOW_SAMPLES)
        windows = math.ceil((end - self.position) / WINDOW_SAMPLES)
        # The last batch of a pause is judged while the user waits, so it is a single window.
        return self.position + max(windows - 1, 1) * WINDOW_SAMPLES

    @property
    def _silence(self) -> int:
        silence, hurry = self.rules.silence_duration_ms, self.rules.hurry_after_ms
        pause_from = self.position if self._pause_from is None else self._pause_from
        if hurry and self.start is not None and pause_from >= self.start + hurry * SAMPLES_PER_MS:
            silence = min(silence, _BREATH_MS)
        return silence * SAMPLES_PER_MS

    def _wait_for_speech(self, probability: float) -> Detection | None:
        self._onset = self._onset + 1 if probability >= self.rules.threshold else 0
        if self._onset == _ONSET_WINDOWS:
            lead = self._onset * WINDOW_SAMPLES + self.rules.prefix_padding_ms * SAMPLES_PER_MS
            self.start = max(self.position - min(lead, self._longest // 2), self._last_end)
            self._onset, self._pause_from, self._idle_from = 0, None, None
            return SpeechStarted(self.start)
        if self._onset or self._idle_from is None or not self.rules.idle_timeout_ms:
            return None
        if self.position < self._idle_from + self.rules.idle_timeout_ms * SAMPLES_PER_MS:
            return None
        start = max(self._idle_from, self._last_end)
        self._idle_from, self._last_end = None, self.position
        return TimedOut(start, self.position)

    def _wait_for_pause(self, start: int, probability: float) -> Detection | None:
        if probability >= self.rules.threshold:
            self._pause_from = None
        elif self._pause_from is None and probability < self.rules.threshold * _HYSTERESIS:
            self._pause_from = self.position - WINDOW_SAMPLES
        if self._pause_from is not None and self.position >= self._pause_from + self._silence:
            end = self._pause_from + self._silence
        elif self.position + WINDOW_SAMPLES > start + self._longest:
            end = self.position
        else:
            return None
        self.start, self._last_end = None, end
        return SpeechStopped(start, end)

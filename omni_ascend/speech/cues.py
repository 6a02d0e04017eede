"""Cut a transcript into subtitles, and estimate their times.

The model gives no times. So a text is halved at its best break, the speech is divided in the same
proportion, or at a pause near there, and each half is treated alike.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import itemgetter

from omni_ascend.speech.sentences import (
    CLAUSE_END,
    LETTER,
    SENTENCE_END,
    WORD_END,
    breaks_in,
    reading_length,
)
from omni_ascend.speech.subtitle_lines import CLEAN_BREAKS, LINE_WIDTH, in_lines, on_one_line, width
from omni_ascend.speech.subtitles import Segment

LONGEST_CUE_SECONDS = 7
# A shorter cue stays up for this long, if the next one leaves room.
_READING_SECONDS = 1
# Over twice the usual pace. A text that would need more was sung, or missed by the detector.
_MOST_LETTERS_A_SECOND = 40
# How far a break may move to reach a pause, in seconds of speech for each second of the pause.
_PULL = {SENTENCE_END: 4.0, CLAUSE_END: 3.0}
_PULL_ON_WORDS = 0.5
_LONGEST_PULLING_PAUSE = 0.5
# A clause that is a smaller share of its text would only flash by.
_SMALLEST_CLAUSE = 0.2

_Spans = Sequence[tuple[float, float]]


def to_cues(segments: Iterable[Segment], speech: _Spans = ()) -> list[Segment]:
    """Sentences or clauses of at most 7 s and two lines. `speech` is in order of time."""
    cues: list[Segment] = []
    for segment in _one_at_a_time(segments):
        if text := on_one_line(segment.text):
            label = segment.label if width(segment.label) <= LINE_WIDTH / 2 else ""
            own = list(_cues(text, _speech_of(segment, speech), label))
            limits = [*(cue.start for cue in own[1:]), segment.end]
            cues += (replace(cue, speaker=segment.speaker) for cue in map(_readable, own, limits))
    return cues


def spans_for(segment: Segment, speech: _Spans, sound: tuple[float, float]) -> _Spans:
    """Where its text was said: in the detected speech or, if that is too short, in the sound."""
    if _could_be_said(segment.text, speech):
        return speech
    start, end = sound
    time_to_read = 2 * reading_length(segment.text) / _MOST_LETTERS_A_SECOND
    return [(start, min(max(end, start + time_to_read), segment.end))]


def _one_at_a_time(segments: Iterable[Segment]) -> list[Segment]:
    """Two speakers share the time in which both talk, since players show one cue at a time."""
    apart = list(segments)
    for at in range(1, len(apart)):
        one, other = apart[at - 1], apart[at]
        if one.start < (middle := (other.start + one.end) / 2) < min(one.end, other.end):
            apart[at - 1 : at + 1] = replace(one, end=middle), replace(other, start=middle)
    return apart


def _speech_of(segment: Segment, speech: _Spans) -> _Spans:
    first = bisect_right(speech, segment.start, key=itemgetter(1))
    last = bisect_left(speech, segment.end, key=itemgetter(0))
    spans = [
        (max(start, segment.start), min(end, segment.end)) for start, end in speech[first:last]
    ]
    return spans if _could_be_said(segment.text, spans) else [(segment.start, segment.end)]


def _could_be_said(text: str, spans: _Spans) -> bool:
    seconds = sum(end - start for start, end in spans)
    return reading_length(text) <= _MOST_LETTERS_A_SECOND * seconds


def _readable(cue: Segment, limit: float) -> Segment:
    end = max(cue.end, cue.start + _READING_SECONDS)
    return replace(cue, end=min(end, limit, cue.start + LONGEST_CUE_SECONDS))


def _cues(text: str, spans: _Spans, label: str) -> Iterator[Segment]:
    start, end = spans[0][0], spans[-1][1]
    if found := _best_break(text, spans, label):
        at, pull = found
        before, after = _divide(spans, reading_length(text[:at]) / reading_length(text), pull)
        yield from _cues(text[:at].rstrip(), before, label)
        yield from _cues(text[at:].lstrip(), after, label)
    else:
        yield Segment(start, end, text)


def _best_break(text: str, spans: _Spans, label: str) -> tuple[int, float] | None:
    """The place, and how strongly a pause pulls on it. None if the text is one cue."""
    seconds, too_wide = spans[-1][1] - spans[0][0], not in_lines(label + text)
    # A few words in one long sound cannot be placed any better by parting them.
    too_long = seconds > LONGEST_CUE_SECONDS and (len(spans) > 1 or width(text) > LINE_WIDTH / 2)
    patterns: list[re.Pattern[str]] = []
    if too_wide:
        patterns = [*CLEAN_BREAKS, WORD_END, LETTER]
    elif too_long:
        patterns = [*CLEAN_BREAKS, WORD_END]
    elif not in_lines(label + text, CLEAN_BREAKS):
        patterns = [*CLEAN_BREAKS]
    elif seconds > 2 * _READING_SECONDS:
        patterns = [SENTENCE_END]
    for pattern in patterns:
        margin = 0 if pattern in (SENTENCE_END, WORD_END) else _SMALLEST_CLAUSE * len(text)
        if places := [at for at in breaks_in(text, pattern) if margin < at < len(text) - margin]:
            nearest = min(places, key=lambda at: abs(2 * at - len(text)))
            return nearest, _PULL.get(pattern, _PULL_ON_WORDS)
    if not too_wide:
        return None
    # One endless word. An accent stays with its letter.
    middle = len(text) // 2
    return next((at for at in range(middle, middle + 4) if text[at].isalnum()), middle), 0


def _divide(spans: _Spans, share: float, pull: float) -> tuple[_Spans, _Spans]:
    """The speech before and after this share of it."""
    spoken = list(accumulate(end - start for start, end in spans))
    target = share * spoken[-1]
    # Neither side may lose most of its time.
    reach = 0.6 * min(target, spoken[-1] - target)
    gains = [
        (pull * min(after[0] - before[1], _LONGEST_PULLING_PAUSE) - distance, index + 1)
        for index, (before, after) in enumerate(pairwise(spans))
        if (distance := abs(spoken[index] - target)) <= reach
    ]
    gain, count = max(gains, default=(-1, 0))
    if gain >= 0:
        return spans[:count], spans[count:]
    index = bisect_left(spoken, target)
    start, end = spans[index]
    time = end - (spoken[index] - target)
    return [*spans[:index], (start, time)], [(time, end), *spans[index + 1 :]]

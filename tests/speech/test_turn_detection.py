from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.media.vad import WINDOW_SAMPLES as WINDOW
from omni_ascend.speech.turn_detection import (
    DetectionRules,
    SpeechStarted,
    SpeechStopped,
    TimedOut,
    TurnDetector,
)

LONGEST = 100 * WINDOW
quick = settings(derandomize=True, max_examples=150, deadline=None)
rule_sets = st.builds(
    DetectionRules, st.floats(0, 1), st.integers(0, 3000), st.integers(0, 1000), st.none()
)
runs = st.tuples(st.sampled_from([0, 0.2, 0.4, 0.6, 1]), st.integers(1, 60))
streams = st.lists(runs, max_size=12).map(
    lambda runs: [p for p, count in runs for _ in range(count)]
)


def detect(probabilities, **rules):
    return list(TurnDetector(DetectionRules(**rules), 0, LONGEST).feed(probabilities))


def test_a_turn_has_its_padding_and_its_silence():
    start, end = 20 * WINDOW - 4800, 30 * WINDOW + 8000
    assert detect([0] * 20 + [1] * 10 + [0] * 15) == [SpeechStarted(start)]
    assert detect([0] * 20 + [1] * 10 + [0] * 16)[1:] == [SpeechStopped(start, end)]


def test_a_click_starts_nothing_and_a_short_pause_or_a_soft_word_ends_nothing():
    assert not detect([0, 1, 1, 0] * 10)
    assert detect([1] * 5 + [0] * 15 + [1] + [0.4] * 40) == [SpeechStarted(0)]


def test_the_idle_timeout_runs_once_from_the_end_of_the_reply_unless_somebody_speaks():
    detector = TurnDetector(DetectionRules(idle_timeout_ms=320), 0, LONGEST)
    assert not list(detector.feed([0] * 20))
    detector.expect_speech_from(25 * WINDOW)
    assert list(detector.feed([0] * 60)) == [TimedOut(25 * WINDOW, 35 * WINDOW)]
    detector.expect_speech_from(detector.position)
    found = detector.feed([1] * 5 + [0] * 60)
    assert list(map(type, found)) == [SpeechStarted, SpeechStopped]


@quick
@given(rule_sets, streams)
def test_turns_alternate_never_overlap_and_stay_within_the_limit(rules, stream):
    detector = TurnDetector(rules, 1000, LONGEST)
    found = list(detector.feed(stream))
    starts, stops = found[::2], found[1::2]
    assert all(isinstance(each, SpeechStarted) and each.start >= 1000 for each in starts)
    for started, stopped in zip(starts, stops, strict=False):
        assert started.start == stopped.start < stopped.end <= detector.position
        assert stopped.end - stopped.start <= LONGEST
    assert all(earlier.end <= later.start for earlier, later in pairwise(stops))


@quick
@given(rule_sets, streams)
def test_nothing_is_decided_before_the_next_decision(rules, stream):
    detector = TurnDetector(rules, 0, LONGEST)
    promised = 0
    for probability in stream:
        if detector.position >= promised:
            promised = detector.next_decision
        if list(detector.feed([probability])):
            assert detector.position == promised

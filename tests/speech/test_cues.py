from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend import Transcript
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.subtitle_lines import in_lines
from omni_ascend.speech.subtitles import Segment
from tests.support.narration import SENTENCES, cue_errors, narration
from tests.support.voices import needs_espeak

FRAGMENTS = ["word ", "字", "。", "！”", ". ", ", ", "\n\n", "3.14", "x" * 50, "ที่" * 9, "-" * 50]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(), max_size=40).map("".join)


@given(TEXTS, st.lists(st.integers(0, 400), unique=True, max_size=20))
def test_cues_are_short_and_in_order_and_lose_nothing(text, tenths):
    times = [tenth / 10 for tenth in sorted(tenths)]
    cues = to_cues([Segment(10, 32, text)], list(zip(times[::2], times[1::2], strict=False)))
    shown = "".join(cue.text for cue in cues)
    assert list(filter(str.isalnum, shown)) == list(filter(str.isalnum, text))
    assert all(10 <= cue.start < cue.end <= min(32, cue.start + 7) for cue in cues)
    assert all(one.end <= other.start for one, other in pairwise(cues))
    assert all(cue.text and len(in_lines(cue.text)) <= 2 for cue in cues)


def test_sentences_take_the_times_of_the_speech_and_the_segments_stay():
    segment = Segment(0, 20, "Dr. Li came in late. Nobody looked up from the work.")
    transcript = Transcript((segment,), 20, speech=((2, 4), (9, 10), (10.1, 11.5)))
    assert transcript.render("srt") == (
        "1\n00:00:02,000 --> 00:00:04,000\nDr. Li came in late.\n\n"
        "2\n00:00:09,000 --> 00:00:11,500\nNobody looked up from the work.\n\n"
    )
    assert transcript.as_dict()["segments"] == [{"start": 0, "end": 20, "text": segment.text}]


def test_a_long_chinese_sentence_is_cut_at_clauses_and_wrapped():
    text = "虽然预报说是晴天，可是整个下午都在下雨，比赛只好推迟到下个星期，大家都回家休息去了。"
    first, second = to_cues([Segment(0, 10, text)])
    assert in_lines(first.text) == ["虽然预报说是晴天，", "可是整个下午都在下雨，"]
    assert in_lines(second.text) == ["比赛只好推迟到下个星期，", "大家都回家休息去了。"]


def test_a_song_that_the_detector_barely_notices_is_spread_over_its_piece():
    cues = to_cues([Segment(0, 20, "la di da " * 16)], [(3, 3.2)])
    assert (cues[0].start, cues[-1].end) == (0, 20)


@needs_espeak
@pytest.mark.parametrize("voice", SENTENCES)
def test_cues_are_on_time_in_noise(voice):
    assert np.percentile(cue_errors(*narration(voice, 10, snr=10)), 75) < 0.25


def lines_of(text, seconds):
    return [in_lines(cue.text) for cue in to_cues([Segment(0, seconds, text)])]


@pytest.mark.parametrize("pace", [2, 4, 7])
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_chinese_breaks_at_its_spaces(count, pace):
    phrases = (
        "今天我们来讲一下怎么部署 首先准备服务器 然后把驱动程序装好 再把模型下载到本地 最后启动服务"
    )
    text = " ".join(phrases.split()[:count])
    assert " ".join(line for cue in lines_of(text, len(text) / pace) for line in cue) == text


@pytest.mark.parametrize(
    "number",
    ["12800.50元", "一万两千八百元", "三点一四", "10：30", "12，800", "2019—2020", "第3章"],
)
def test_a_number_stays_on_one_line(number):
    for before in range(8, 36):
        lines = [line for cue in lines_of("字" * before + number + "字" * 14, 6) for line in cue]
        assert any(number in line for line in lines), lines


@pytest.mark.parametrize("short", ["Jan. 5", "3 p.m. Monday", "9 a.m. sharp", "Inc. staff"])
def test_an_abbreviation_ends_no_cue_and_no_line(short):
    assert lines_of(f"We meet {short} as planned.", 5) == [[f"We meet {short} as planned."]]
    for before in range(4, 20):
        text = "word " * before + short + " word" * 9
        assert any(short in line for cue in lines_of(text, 6) for line in cue)


def test_a_sentence_may_end_in_an_abbreviation():
    assert lines_of("We met at 3 p.m. Then we left.", 5) == [
        ["We met at 3 p.m."],
        ["Then we left."],
    ]

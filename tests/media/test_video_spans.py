import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.media.parts import video_seconds
from omni_ascend.media.sources import VideoSpan
from tests.support import samples


@pytest.fixture(scope="module", params=["mp4", "webm", "avi"])
def video(request):
    return samples.video_bytes(8, request.param)


@pytest.mark.parametrize(
    ("span", "seconds", "lengths"),
    [
        (VideoSpan(5, 7), [5, 6], [1, 1]),
        (VideoSpan(6), [6, 7], [1, 1]),
        (VideoSpan(2, 2.5), [2], [0.5]),
        (VideoSpan(0, 7, 1 / 3), [1, 4, 6], [3, 3, 1]),
        (VideoSpan(5, 100, 0.2), [7], [3]),
    ],
)
def test_a_range_gives_its_own_frames_and_all_of_its_sound(video, span, seconds, lengths):
    whole = [frame for frame, _ in video_seconds(video)]
    promised = []
    frames, sounds = zip(
        *video_seconds(video, span=span, check_length=promised.append), strict=True
    )
    colours = [samples.quadrant_colours(frame.jpeg) for frame in frames]
    assert colours == [samples.quadrant_colours(whole[second].jpeg) for second in seconds]
    assert [len(sound) / 16000 for sound in sounds] == pytest.approx(lengths, abs=0.15)
    heard = samples.dominant_frequency(sounds[0][:8000])
    assert heard == pytest.approx(samples.frequency_at(int(span.start)), abs=10)
    assert promised[0] <= len(frames)


def test_the_limit_on_length_counts_only_the_range(video):
    assert len(list(video_seconds(video, max_seconds=3, span=VideoSpan(4, 7)))) == 3
    with pytest.raises(RefusedError, match="the limit is 3 s"):
        list(video_seconds(video, max_seconds=3, span=VideoSpan(1, fps=0.5)))


def test_a_start_after_the_end_is_refused(video):
    with pytest.raises(RefusedError, match="ends before 60 s"):
        list(video_seconds(video, span=VideoSpan(60)))


@pytest.mark.parametrize(
    "values", [(-1,), (3, 3), (float("nan"),), ("1:30",), (0, None, 0), (0, None, 2)]
)
def test_an_impossible_span_is_refused(values):
    with pytest.raises(RefusedError, match=r"range of time|frame rate"):
        VideoSpan(*values)

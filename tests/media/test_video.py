import io
from fractions import Fraction

import av
import pytest

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.media.audio import load_audio
from omni_ascend.media.parts import has_video, video_parts, video_seconds
from omni_ascend.protocol.turn import Clip, Picture
from tests.support import samples as make
from tests.support.samples import colours_at, dominant_frequency, quadrant_colours, video_bytes


@pytest.mark.parametrize("format", make.VIDEO_FORMATS)
def test_each_second_has_its_own_frame_and_sound(format):
    data = video_bytes(3, format)
    parts = video_parts(data, max_seconds=3)
    assert has_video(data)
    assert [type(part) for part in parts] == [Picture, Clip] * 3
    for second in range(3):
        frame, sound = parts[2 * second : 2 * second + 2]
        assert quadrant_colours(frame.jpeg) == colours_at(second)
        assert dominant_frequency(sound.pcm) == pytest.approx(make.frequency_at(second), abs=3)


@pytest.mark.parametrize(("seconds", "frames"), [(0.1, 1), (1, 1), (2.3, 3)])
def test_a_silent_video_gives_frames_only(seconds, frames):
    parts = video_parts(video_bytes(seconds, sound=False))
    assert [quadrant_colours(part.jpeg) for part in parts] == list(map(colours_at, range(frames)))


def test_a_slow_slide_show_holds_its_picture():
    parts = video_parts(video_bytes(4, fps=Fraction(1, 2), sound=False))
    assert [quadrant_colours(part.jpeg) for part in parts] == list(map(colours_at, (0, 0, 2, 2)))


def test_sound_may_end_before_or_after_the_pictures():
    short = list(video_seconds(video_bytes(3, "mkv", sound=make.tone(1))))
    assert [sound is None for _, sound in short] == [False, True, True]
    long = list(video_seconds(video_bytes(1, "mkv", sound=make.tone(3))))
    assert [len(sound) for _, sound in long] == [16_000] * 3


def test_sound_that_starts_late_stays_with_its_frame():
    seconds = video_seconds(video_bytes(3, "mkv", sound=make.tone(1), sound_start=2))
    assert [round(make.loudness(sound), 1) for _, sound in seconds] == [0, 0, 0.5]


@pytest.mark.parametrize(
    ("rotation", "order"), [(90, (1, 3, 0, 2)), (-90, (2, 0, 3, 1)), (180, (3, 2, 1, 0))]
)
def test_a_phones_video_is_turned_upright(rotation, order):
    frame = video_parts(video_bytes(1, rotation=rotation))[0]
    assert (frame.width, frame.height) == ((64, 48) if rotation == 180 else (48, 64))
    assert quadrant_colours(frame.jpeg) == [make.QUADRANTS[index] for index in order]


def test_frames_are_one_tile_unless_detail_is_wanted():
    data = video_bytes(1, size=(1280, 720), fps=1, sound=False)
    assert [(part.width, part.height) for part in video_parts(data)] == [(597, 336)]
    assert [(part.width, part.height) for part in video_parts(data, detail=True)] == [(1280, 720)]


@pytest.mark.parametrize(
    ("limit", "reason", "numbers"),
    [
        ({"max_seconds": 2}, "audio_too_long", r"3.0 s; the limit is 2 s"),
        ({"max_pixels": 1000}, "image_too_large", r"3072 pixels \(64x48\); the limit is 1000"),
    ],
)
def test_limits_refuse_before_the_first_frame(limit, reason, numbers):
    with pytest.raises(RefusedError, match=f"film .*{numbers}") as refusal:
        next(video_seconds(video_bytes(3), name="film", **limit))
    assert refusal.value.reason == reason


def test_the_length_limit_holds_without_a_stated_length():
    with pytest.raises(RefusedError, match="limit is 2 s"):
        video_parts(video_bytes(4, "ts"), max_seconds=2)


def test_cover_art_is_no_video():
    cover = b"\0image/png\0\3\0" + make.image_bytes()
    frame = b"APIC" + len(cover).to_bytes(4, "big") + bytes(2) + cover
    tag = b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame
    song = tag + make.audio_bytes(make.tone(), format="mp3", id3v2_version="0")
    with av.open(io.BytesIO(song)) as container:
        assert container.streams.video
    assert not has_video(song)
    assert dominant_frequency(load_audio(song)) == pytest.approx(440, abs=2)
    with pytest.raises(MediaError, match="no video track"):
        video_parts(song)


def test_an_avi_with_a_placeholder_for_its_length_is_not_too_long():
    data = bytearray(video_bytes(2, "avi", sound=False))
    frame_count = data.index(b"strh") + 40
    data[frame_count : frame_count + 4] = (2**30).to_bytes(4, "little")
    assert len(video_parts(bytes(data), max_seconds=9)) == 2


def test_a_mirrored_video_is_not_turned_upside_down():
    top, _, bottom, _ = quadrant_colours(video_parts(make.FILES / "mirrored.mp4")[0].jpeg)
    assert (top, bottom[2]) == (make.BLUE, 0)


@pytest.mark.parametrize("format", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("rotation", "order"),
    [(0, (1, 0, 3, 2)), (90, (3, 1, 2, 0)), (-90, (0, 2, 1, 3)), (180, (2, 3, 0, 1))],
)
def test_a_mirror_is_applied_with_any_rotation(format, rotation, order):
    frame = video_parts(video_bytes(1, format, rotation=rotation, mirrored=True))[0]
    assert quadrant_colours(frame.jpeg) == [make.QUADRANTS[index] for index in order]


def test_white_on_nothing_stays_visible_in_an_animation():
    clear, white = (0, 0, 0, 0), (255, 255, 255, 255)
    gif = make.image_bytes(make.picture(colours=[clear, white, white, clear]), "GIF")
    assert quadrant_colours(video_parts(gif)[0].jpeg)[:2] == [(0, 0, 0), make.WHITE]


def test_a_video_is_heard_by_the_track_that_has_sound():
    sounds = [sound for _, sound in video_seconds(make.FILES / "two-tracks.mkv")]
    assert max(map(make.loudness, sounds)) > 0.05

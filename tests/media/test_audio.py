import io
import os
import struct
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.media.audio import audio_seconds, from_array, from_pcm, load_audio, stream_audio
from tests.support import samples as make
from tests.support.environment import REPO
from tests.support.samples import audio_bytes, dominant_frequency, loudness, tone

WAV = audio_bytes(tone(2))


def assert_is_the_tone(samples, seconds=2, slack=0.001):
    assert samples.dtype == np.float32
    assert samples.shape == (pytest.approx(seconds * 16_000, abs=slack * 16_000),)
    assert dominant_frequency(samples) == pytest.approx(440, abs=1.5)
    assert loudness(samples) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("format", "subtype", "rate", "channels"),
    [
        ("wav", "PCM_U8", 11_025, 1),
        ("wav", "PCM_16", 44_100, 2),
        ("wav", "PCM_24", 48_000, 1),
        ("wav", "PCM_32", 192_000, 2),
        ("wav", "FLOAT", 22_050, 1),
        ("wav", "DOUBLE", 16_000, 3),
        ("wav", "ULAW", 8_000, 1),
        ("wav", "ALAW", 8_000, 2),
        ("wav", "IMA_ADPCM", 8_000, 1),
        ("wav", "GSM610", 8_000, 1),
        ("wavex", "PCM_24", 96_000, 6),
        ("rf64", "PCM_16", 48_000, 2),
        ("flac", "PCM_24", 44_100, 8),
        ("aiff", None, 44_100, 2),
        ("caf", None, 44_100, 1),
        ("ogg", None, 44_100, 2),
        ("opus", None, 48_000, 2),
        ("mp3", None, 44_100, 2),
        ("mp3", None, 8_000, 1),
        ("m4a", None, 44_100, 2),
        ("m4a", None, 48_000, 8),
        ("aac", None, 32_000, 1),
        ("webm", None, 48_000, 1),
        ("wma", None, 44_100, 2),
    ],
)
def test_a_tone_survives_every_format_and_a_misleading_name(
    tmp_path, format, subtype, rate, channels
):
    path = tmp_path / "会议 录音.M3U8"
    sound = np.tile(tone(2, rate=rate)[:, None], channels)
    path.write_bytes(audio_bytes(sound, rate, format, subtype))
    assert_is_the_tone(load_audio(path), slack=0.1)
    assert np.array_equal(load_audio(path), load_audio(path.read_bytes()))
    assert audio_seconds(path) == pytest.approx(2, abs=0.2)


def test_lossless_formats_give_the_same_samples():
    stereo = (np.stack([tone(2, 440, 44_100), tone(2, 700, 44_100)], 1) * 2**15).astype(np.int16)
    expected = from_array(stereo, 44_100)
    for format in ("wav", "flac", "aiff"):
        assert np.array_equal(load_audio(audio_bytes(stereo, 44_100, format)), expected)


def test_amr_gives_what_the_codec_decodes():
    reference, rate = make.decode_audio(make.amr_bytes(2))
    samples = load_audio(make.amr_bytes(2))
    assert (len(samples), rate) == (32_000, 8_000)
    assert np.corrcoef(samples[::2], reference)[0, 1] > 0.9


def test_a_browsers_webm_has_no_length_but_is_read_whole():
    live = audio_bytes(tone(2, rate=48_000), 48_000, "webm", live="1")
    assert audio_seconds(live) is None
    assert_is_the_tone(load_audio(live), slack=0.05)
    assert_is_the_tone(load_audio(live + b"\xa3"), slack=0.05)


def test_mp3_files_joined_end_to_end_may_change_their_rate():
    joined = audio_bytes(tone(2, 440, 44_100), 44_100, "mp3")
    joined += audio_bytes(tone(2, 880, 22_050), 22_050, "mp3")
    samples = load_audio(joined)
    assert len(samples) == pytest.approx(64_000, abs=3_000)
    assert dominant_frequency(samples[:30_000]) == pytest.approx(440, abs=2)
    assert dominant_frequency(samples[-30_000:]) == pytest.approx(880, abs=2)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x80000000, 4096])
@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT", "ULAW"])
def test_a_wav_with_an_unfinished_header_is_read_whole(tmp_path, size, subtype):
    whole = audio_bytes(tone(2, rate=44_100), 44_100, subtype=subtype)
    path = tmp_path / "open.wav"
    path.write_bytes(make.unfinished(whole, size))
    assert np.array_equal(load_audio(path), load_audio(whole))
    assert audio_seconds(path) == 2


@pytest.mark.parametrize("trailer", [b"LIST" + struct.pack("<I", 400), b"TAG", b"ID3\3\0"])
def test_tags_after_the_samples_are_not_heard(trailer):
    assert np.array_equal(load_audio(WAV + trailer + b"x" * 400), load_audio(WAV))


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1, -1, 1, -1)])
def test_speech_in_one_channel_or_in_opposite_phase_is_kept(gains):
    assert_is_the_tone(load_audio(audio_bytes(np.outer(tone(2), gains))))


def test_two_speakers_with_a_channel_each_are_both_heard_without_a_click():
    left = np.concatenate([tone(2, 440), make.silence(1)])
    right = np.concatenate([make.silence(1), tone(2, 200)])
    mono = from_array([left, right], 16_000)
    assert [dominant_frequency(part) for part in (mono[:16_000], mono[32_000:])] == [440, 200]
    assert np.abs(np.diff(mono)).max() < 0.15


def test_sound_above_the_models_range_does_not_fold_back():
    assert loudness(from_array(tone(1, 12_000, 48_000), 48_000)) < 0.01


def test_a_videos_sound_track_is_audio():
    assert dominant_frequency(load_audio(make.video_bytes(2))[16_000:]) == pytest.approx(600, abs=2)


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[WAV], daemon=True).start()
    assert audio_seconds(pipe) is None
    assert_is_the_tone(load_audio(pipe))


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_streaming_holds_only_a_few_blocks(tmp_path, format):
    path = tmp_path / "long"
    path.write_bytes(audio_bytes(np.zeros(300 * 8_000, np.int16), 8_000, format))
    next(stream_audio(path))
    tracemalloc.start()
    count = sum(map(len, stream_audio(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300 * 16_000
    assert peak < 2_000_000


def test_the_length_limit_names_both_numbers():
    assert len(load_audio(WAV, max_seconds=2)) == 32_000
    for too_long in (
        lambda: load_audio(WAV, name="a", max_seconds=1.25),
        lambda: from_pcm(WAV, name="a", max_seconds=1.25),
        lambda: from_pcm(tone(2).tobytes(), name="a", max_seconds=1.25),
    ):
        with pytest.raises(RefusedError, match=r"a lasts 2.0 s; the limit is 1.25 s") as refusal:
            too_long()
        assert refusal.value.reason == "audio_too_long"


def test_without_a_stated_length_decoding_stops_at_the_limit():
    live = audio_bytes(tone(9, rate=48_000), 48_000, "webm", live="1")
    with pytest.raises(RefusedError, match=r"at least 3.\d+ s; the limit is 3 s"):
        load_audio(live, max_seconds=3)


@pytest.mark.parametrize(
    "array",
    [
        tone(2, rate=44_100).astype(np.float64),
        tone(2, rate=44_100).astype(">f4"),
        tone(2, rate=44_100) * 2**15,
        (tone(2, rate=44_100) * 2**15).astype(np.int16),
        (tone(2, rate=44_100) * 2**15).astype(np.int16).tolist(),
        (tone(2, rate=44_100) * 2**31).astype(np.int32),
        (tone(2, rate=44_100) * 128 + 128).astype(np.uint8),
        np.stack([tone(2, rate=44_100)] * 2, axis=0),
        np.stack([tone(2, rate=44_100)] * 2, axis=1),
    ],
)
def test_arrays_of_any_type_and_layout(array):
    assert_is_the_tone(from_array(array, 44_100))


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [
        ([], 16_000, "no samples"),
        (["a"], 16_000, "not audio"),
        (np.zeros((2, 2, 2)), 16_000, "not audio"),
        (np.zeros((100, 100)), 16_000, "100 channels"),
        (tone(), 16, "rate of 16 Hz"),
    ],
)
def test_arrays_that_are_not_audio(array, rate, cause):
    with pytest.raises(MediaError, match=f"clip.*{cause}"):
        from_array(array, rate, name="clip")


def test_raw_pcm_is_unchanged_even_if_it_starts_like_mp3():
    pcm = b"\xff\xfb\x90\x3c" + tone().tobytes()
    assert from_pcm(pcm, name="a").tobytes() == pcm


def test_a_few_wild_values_do_not_spoil_the_rest():
    pcm = np.concatenate([np.float32([np.nan, np.inf, -np.inf, 3e4]), tone()])
    assert np.array_equal(from_pcm(pcm.tobytes(), name="a"), [0, 1, -1, 1, *tone()])


@pytest.mark.parametrize(("data", "cause"), [(b"", "no samples"), (bytes(6), "6 bytes")])
def test_raw_pcm_of_a_wrong_length(data, cause):
    with pytest.raises(MediaError, match=f"clip .*{cause}"):
        from_pcm(data, name="clip")


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "aac", "m4a", "webm"])
def test_a_file_sent_as_raw_pcm_is_decoded(format):
    data = audio_bytes(tone(2, rate=48_000), 48_000, format)
    assert_is_the_tone(from_pcm(data, name="a"), slack=0.1)


def test_mp3_inside_a_wav_is_decoded():
    frames = io.BytesIO()
    soundfile.write(frames, tone(2, rate=44_100), 44_100, format="MP3")
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, 0x55, 1, 44_100, 8_000, 1, 0)
    body = b"WAVE" + fmt + struct.pack("<4sI", b"data", frames.tell()) + frames.getvalue()
    samples = load_audio(struct.pack("<4sI", b"RIFF", len(body)) + body)
    assert_is_the_tone(samples, slack=0.15)


@given(st.lists(st.floats(width=32), min_size=1))
def test_any_floats_come_out_finite_and_in_range(values):
    samples = from_pcm(np.float32([0, *values]).tobytes(), name="a")
    assert len(samples) == len(values) + 1
    assert np.abs(samples).max() <= 1


def test_decoders_are_loaded_only_when_needed():
    script = """
import sys
from omni_ascend.media import audio, encode, parts
def loaded():
    print(*sorted({"av", "PIL", "soundfile", "soxr"} & set(sys.modules)), end=";")
parts.audio_parts(audio.from_pcm(bytes(64), name="a"))
wav = encode.wav_bytes(bytes(6400), 24000)
loaded()
audio.load_audio(wav, max_seconds=9), audio.audio_seconds(wav), parts.has_video(wav)
loaded()
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=REPO, text=True)
    assert output == ";soundfile soxr;"


def test_a_wav_that_shrinks_while_it_is_read_is_reported(tmp_path):
    path = tmp_path / "shrinking.wav"
    path.write_bytes(audio_bytes(tone(9)))
    blocks = stream_audio(path)
    next(blocks)
    os.truncate(path, 100_000)
    with pytest.raises(MediaError, match=r"shrinking\.wav"):
        list(blocks)


def test_a_tag_after_a_flac_is_no_damage():
    assert_is_the_tone(load_audio(audio_bytes(tone(2), format="flac") + b"TAG" + bytes(125)))

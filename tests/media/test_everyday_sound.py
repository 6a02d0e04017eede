"""Recordings as phones, chat apps and recorders that were killed leave them."""

import io
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pysilk
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from pysilk.backends.cffi._silk import ffi, lib

from omni_ascend.errors import MediaError
from omni_ascend.media.audio import from_pcm, load_audio, stream_audio
from tests.support import samples as make
from tests.support.environment import REPO
from tests.support.samples import FILES, audio_bytes, dominant_frequency, loudness, silence, tone

RATE = 48_000


def muxed(muxer, codec, *tracks, rate=RATE, starts=None, default=0, killed=False, **options):
    """Each track's seconds begin at `starts`. A `killed` recorder never finishes the file."""
    file = io.BytesIO()
    with av.open(file, "w", muxer, container_options={"flush_packets": "1", **options}) as output:
        streams = [output.add_stream(codec, rate=rate, layout="mono") for _ in tracks]
        streams[default].disposition = av.stream.Disposition.default
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="flt", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                if starts and packet.pts is not None:
                    second = min(int(max(0, packet.pts * packet.time_base)), len(starts) - 1)
                    shift = int((starts[second] - second) / packet.time_base)
                    packet.pts = packet.dts = packet.pts + shift
                output.mux(packet)
        unfinished = file.getvalue()
    return unfinished if killed else file.getvalue()


def readable_part(source, **options):
    warnings = []
    return np.concatenate(list(stream_audio(source, warnings=warnings, **options))), warnings


def seconds(samples):
    return len(samples) / 16_000


def loud_seconds(samples):
    middles = [samples[at + 4_000 : at + 12_000] for at in range(0, len(samples) - 12_000, 16_000)]
    return [second for second, middle in enumerate(middles) if loudness(middle) > 0.01]


def test_sound_that_starts_late_keeps_its_time():
    samples = load_audio(FILES / "late-sound.mp4")
    assert seconds(samples) == pytest.approx(10, abs=0.1)
    assert loud_seconds(samples) == [5, 6, 7]


@pytest.mark.parametrize("format", ["mp4", "mov", "webm", "mkv", "flv", "ts"])
def test_late_sound_keeps_its_time_in_every_container(format):
    video = make.video_bytes(3, format, sound=tone(1), sound_start=2)
    assert loud_seconds(load_audio(video)) == [2]


@pytest.mark.parametrize(
    ("muxer", "codec"),
    [("matroska", "flac"), ("webm", "libopus"), ("mp4", "aac"), ("mpegts", "aac"), ("flv", "aac")],
)
def test_a_dropout_keeps_its_time(muxer, codec):
    data = muxed(muxer, codec, tone(3, rate=RATE), starts=[0, 4, 5])
    assert loud_seconds(load_audio(data)) == [0, 4, 5]


def test_a_clock_that_jumps_by_days_is_not_filled_with_silence():
    data = muxed("matroska", "flac", tone(3, rate=RATE), starts=[0, 10**6, 10**6 + 2])
    samples, (warning,) = readable_part(data)
    assert loud_seconds(samples) == [0, 1, 3]
    assert "clock jumps" in warning


def test_the_only_track_with_sound_is_the_one_that_is_heard():
    samples, (warning,) = readable_part(FILES / "two-tracks.mkv")
    assert loudness(samples) > 0.05
    assert "2 sound tracks, and only track 2 was read" in warning
    assert np.array_equal(load_audio(FILES / "two-tracks.mkv"), samples)


@pytest.mark.parametrize("muxer", ["matroska", "mp4"])
def test_a_track_can_be_chosen(muxer):
    tracks = [tone(1, 300, RATE), tone(1, 500, RATE), silence(1, RATE)]
    data = muxed(muxer, "aac", *tracks, default=1)
    assert dominant_frequency(load_audio(data)) == pytest.approx(500, abs=2)
    samples, warnings = readable_part(data, track=1)
    assert (dominant_frequency(samples), warnings) == (pytest.approx(300, abs=2), [])
    assert loudness(load_audio(data, track=3)) < 0.001
    with pytest.raises(MediaError, match="film has no sound track 4; it has 3"):
        load_audio(data, name="film", track=4)
    with pytest.raises(MediaError, match="no sound track 2; it has 1"):
        load_audio(audio_bytes(tone()), track=2)


@pytest.mark.parametrize("name", ["dtx.amr", "wechat.silk", "call.au"])
def test_a_phones_recording_is_read_whole(name):
    samples, warnings = readable_part(FILES / name)
    assert (seconds(samples), warnings) == (5.0, [])
    assert loudness(samples) > 0.02
    assert np.array_equal(from_pcm((FILES / name).read_bytes(), name=name), samples)


@pytest.mark.parametrize(
    ("mark", "speech", "pause"),
    [
        (b"#!AMR\n", make.amr_bytes(0.02)[6:], b"\x44" + bytes(5)),
        (b"#!AMR-WB\n", b"\x14" + np.random.default_rng(1).bytes(32), b"\x4c" + bytes(5)),
    ],
    ids=["narrow", "wide"],
)
def test_amr_silence_keeps_its_place(mark, speech, pause):
    samples = load_audio(mark + (pause + b"\x7c" * 49 + speech * 50) * 2)
    assert (seconds(samples), loud_seconds(samples)) == (4, [1, 3])


def test_ten_joined_mp3_files_are_as_long_as_in_a_player():
    samples, warnings = readable_part(FILES / "joined10.mp3")
    # The encoder's padding at each of the nine joins is played too.
    assert 10 <= seconds(samples) < 10.5
    assert not warnings
    assert np.array_equal(load_audio(FILES / "joined10.mp3"), samples)


@pytest.mark.parametrize("format", ["mp3", "aac", "opus"])
def test_many_joined_files_are_all_heard(format):
    parts = [audio_bytes(tone(1, 300 + 50 * index, RATE), RATE, format) for index in range(12)]
    samples = load_audio(b"".join(parts))
    assert 12 <= seconds(samples) < 12.7
    assert dominant_frequency(samples[-12_000:]) == pytest.approx(850, abs=3)


def test_covers_and_closing_tags_between_joined_mp3_files_are_not_heard():
    bare = audio_bytes(tone(1, rate=RATE), RATE, "mp3", id3v2_version="0")
    cover = b"ID3\3\0\0\0\4\0\0" + np.random.default_rng(1).bytes(4 << 14)
    samples = load_audio((cover + bare + b"TAG" + bytes(125)) * 12)
    assert 12 <= seconds(samples) < 12.7
    assert np.abs(samples).max() < 0.6


@pytest.mark.parametrize(
    ("muxer", "codec"),
    [
        *[("au", "pcm_s16be"), ("w64", "pcm_s24le"), ("wv", "wavpack"), ("tta", "tta")],
        *[("ac3", "ac3"), ("eac3", "eac3"), ("latm", "aac"), ("mp2", "mp2"), ("rm", "ac3")],
        *[("voc", "pcm_s16le"), ("ircam", "pcm_s16le"), ("sox", "pcm_s32le")],
    ],
)
def test_other_plain_sound_containers(muxer, codec):
    samples = load_audio(muxed(muxer, codec, tone(2, rate=RATE)), max_seconds=3)
    assert seconds(samples) == pytest.approx(2, abs=0.1)
    assert dominant_frequency(samples) == pytest.approx(440, abs=2)


def silk_bytes(samples):
    file = io.BytesIO()
    pysilk.encode(io.BytesIO((samples * 2**15).astype("<i2").tobytes()), file, 16_000, 24_000)
    return file.getvalue()


def test_silk_with_and_without_tencents_marks():
    wechat = silk_bytes(tone(2))
    samples = load_audio(wechat)
    assert (seconds(samples), dominant_frequency(samples)) == (2, 440)
    assert np.array_equal(load_audio(wechat.removeprefix(b"\x02") + b"\xff\xff"), samples)


def test_silk_with_several_frames_in_a_packet():
    size, count = ffi.new("int32_t *"), ffi.new("int16_t *")
    lib.SKP_Silk_SDK_Get_Encoder_Size(size)
    state, packet = ffi.new("char[]", size[0]), ffi.new("uint8_t[]", 1250)
    control = ffi.new("SKP_SILK_SDK_EncControlStruct *")
    lib.SKP_Silk_SDK_InitEncoder(state, control)
    control.API_sampleRate = control.maxInternalSampleRate = 16_000
    control.packetSize, control.bitRate = 1_600, 24_000
    data = b"#!SILK_V3"
    for tenth in (make.with_pauses([1, 1], 1) * 2**15).astype(np.int16).reshape(-1, 1_600):
        count[0] = len(packet)
        assert not lib.SKP_Silk_SDK_Encode(state, control, tenth.tolist(), 1_600, packet, count)
        data += count[0].to_bytes(2, "little") + bytes(packet)[: count[0]]
    samples = load_audio(data)
    assert (seconds(samples), loud_seconds(samples)) == (3, [0, 2])


@given(st.dictionaries(st.integers(0, 999), st.integers(0, 255)))
def test_damaged_silk_ends_in_a_result_or_a_refusal_by_name(changes):
    data = bytearray((FILES / "wechat.silk").read_bytes()[:1000])
    for position, byte in changes.items():
        data[position] = byte
    try:
        samples, _ = readable_part(bytes(data), name="upload")
    except MediaError as refusal:
        assert "upload" in refusal.cause
    else:
        assert np.abs(samples).max() <= 1


def test_a_stopped_mp3_gives_its_readable_part_and_a_warning():
    samples, (warning,) = readable_part(FILES / "stopped.mp3")
    assert seconds(samples) == pytest.approx(5, abs=0.15)
    assert "cut short" in warning and f"{seconds(samples):.1f} s could be read" in warning
    with pytest.raises(MediaError, match="transcribe reads what is there"):
        load_audio(FILES / "stopped.mp3")


RECORDERS = [
    *[("wav", "pcm_s16le", {}), ("wav", "pcm_s16le", {"rf64": "always"}), ("w64", "pcm_s16le", {})],
    *[("aiff", "pcm_s16be", {}), ("caf", "pcm_s16le", {}), ("au", "pcm_s16be", {})],
    *[("flac", "flac", {}), ("wv", "wavpack", {}), ("mp3", "libmp3lame", {}), ("adts", "aac", {})],
    *[("ogg", "libopus", {"page_duration": "100000"}), ("asf", "mp2", {}), ("flv", "aac", {})],
    *[("webm", "libopus", {"cluster_time_limit": "200"}), ("mpegts", "aac", {})],
    ("avi", "pcm_s16le", {}),
    ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "200000"}),
]


@pytest.mark.parametrize(("muxer", "codec", "options"), RECORDERS)
def test_a_cut_file_gives_its_readable_part_and_a_warning(muxer, codec, options):
    whole = muxed(muxer, codec, tone(4, rate=RATE), **options)
    assert readable_part(whole)[1] == []
    samples, (warning,) = readable_part(whole[: len(whole) * 61 // 100 | 1])
    assert 1.5 < seconds(samples) < 2.7
    assert dominant_frequency(samples) == pytest.approx(440, abs=2)
    assert "cut short" in warning


@pytest.mark.parametrize(("muxer", "codec", "options"), RECORDERS)
def test_what_a_killed_recorder_wrote_is_read(muxer, codec, options):
    data = muxed(muxer, codec, tone(4, rate=RATE), killed=True, **options)
    samples, _ = readable_part(data[:-7])
    assert 3 <= seconds(samples) < 4.1
    assert dominant_frequency(samples) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "AIFF", "AU", "CAF"])
def test_what_libsndfile_never_closed_is_read_whole(format):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 16_000, 1, format=format) as sound:
        sound.write(tone(2))
        unfinished = file.getvalue()
    assert np.array_equal(readable_part(unfinished)[0], load_audio(file.getvalue()))


@pytest.mark.parametrize("name", ["dtx.amr", "wechat.silk"])
def test_a_cut_voice_message_gives_its_readable_part_and_a_warning(name):
    samples, (warning,) = readable_part((FILES / name).read_bytes()[:3001])
    assert 1 < seconds(samples) < 4 and "cut short" in warning


def test_an_m4a_without_its_index_is_refused_with_that_cause():
    with pytest.raises(MediaError, match=r"memo is truncated: it lacks the index"):
        readable_part(muxed("ipod", "aac", tone(2, rate=RATE), killed=True), name="memo")


def test_sound_after_a_damaged_stretch_keeps_its_time():
    data = bytearray(muxed("ipod", "aac", tone(6, rate=RATE)))
    third = len(data) // 3
    data[third : third + third // 2] = bytes(third // 2)
    samples, (warning,) = readable_part(bytes(data))
    assert (loud_seconds(samples), "damaged" in warning) == ([0, 1, 3, 4, 5], True)


def test_a_decoder_that_a_thread_still_holds_at_exit_prints_nothing():
    script = """
import sys, threading
from omni_ascend.media.audio import stream_audio
blocks = stream_audio(sys.argv[1])
next(blocks)
threading.Thread(target=lambda held: threading.Event().wait(), args=[blocks], daemon=True).start()
"""
    command = [sys.executable, "-c", script, FILES / "call.au"]
    result = subprocess.run(command, cwd=REPO, text=True, capture_output=True, check=True)
    assert result.stderr == ""

import io
import wave

import numpy as np
import pytest
import soundfile

from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.media.audio import load_audio
from omni_ascend.media.encode import AudioEncoder, audio_file, wav_bytes
from tests.support.samples import decode_audio, dominant_frequency, loudness, tone

SPEECH = tone(3, rate=24_000).tobytes()


def assert_is_the_speech(samples, rate):
    assert 2.98 < len(samples) / rate < 3.15
    assert dominant_frequency(samples, rate) == pytest.approx(440, abs=1)
    assert loudness(samples) == pytest.approx(0.5, abs=0.05)


def streamed(format, chunk=47_999):
    encoder = AudioEncoder(format)
    fed = [encoder.feed(SPEECH[at : at + chunk]) for at in range(0, len(SPEECH), chunk)]
    return [*fed, encoder.finish()]


@pytest.mark.parametrize("format", ["mp3", "wav", "flac", "opus", "aac"])
def test_a_stream_is_playable_while_it_is_made(format):
    chunks = streamed(format)
    assert_is_the_speech(*decode_audio(b"".join(chunks)))
    assert_is_the_speech(load_audio(b"".join(chunks)), 16_000)
    first_second, rate = decode_audio(b"".join(chunks[:2]))
    assert len(first_second) / rate > 0.6


@pytest.mark.parametrize("format", ["mp3", "wav", "opus"])
def test_libsndfile_reads_a_stream(format):
    assert_is_the_speech(*soundfile.read(io.BytesIO(b"".join(streamed(format)))))


def test_pcm_is_16_bit_and_clipped():
    encoder = AudioEncoder("pcm")
    data = encoder.feed(np.float32([0, 0.25, 2, -2, np.nan]).tobytes()) + encoder.finish()
    assert np.frombuffer(data, "<i2").tolist() == [0, 8192, 32767, -32767, 0]


@pytest.mark.parametrize("format", ["mp3", "flac", "opus", "aac"])
def test_a_stream_without_speech_is_a_moment_of_silence(format):
    encoder = AudioEncoder(format)
    assert loudness(decode_audio(encoder.feed(b"") + encoder.finish())[0]) < 0.001


def test_an_unknown_format_is_refused():
    with pytest.raises(RefusedError, match=r"'wma'.*mp3, wav"):
        AudioEncoder("wma")


def test_a_whole_wav_has_true_sizes():
    with wave.open(io.BytesIO(wav_bytes(SPEECH, 24_000))) as file:
        assert file.getparams()[:4] == (1, 2, 24_000, 72_000)
        assert_is_the_speech(np.frombuffer(file.readframes(72_000), "<i2") / 2**15, 24_000)


@pytest.mark.parametrize("format", ["WAV", "flac", "Mp3", "ogg"])
def test_a_file_appears_only_when_it_is_whole(tmp_path, format):
    path = tmp_path / f"回答.{format}"
    with audio_file(path) as file:
        file.write(SPEECH[:1001])
        file.write(SPEECH[1001:])
        assert not path.exists()
    assert list(tmp_path.iterdir()) == [path]
    assert soundfile.info(path).format == format.upper()
    assert_is_the_speech(*soundfile.read(path))
    assert_is_the_speech(load_audio(path), 16_000)


def test_an_interruption_keeps_the_old_file(tmp_path):
    path = tmp_path / "reply.wav"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), audio_file(path) as file:
        file.write(SPEECH)
        raise KeyboardInterrupt
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "error"),
    [("reply.txt", UsageError), ("missing/reply.wav", OmniError), ("folder.wav", OmniError)],
)
def test_a_bad_destination_is_refused_on_entry(tmp_path, name, error):
    (tmp_path / "folder.wav").mkdir()
    with pytest.raises(error, match=name), audio_file(tmp_path / name):
        pytest.fail("the block ran")


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_a_file_that_is_not_streamed_states_its_length(format):
    encoder = AudioEncoder(format, streamed=False)
    assert encoder.feed(SPEECH) == b""
    assert soundfile.info(io.BytesIO(encoder.finish())).frames == 72_000


def test_a_streamed_wav_has_the_plain_header():
    assert b"".join(streamed("wav"))[44:] == b"".join(streamed("pcm"))

import base64
import io
import wave

import numpy as np
import pytest
import requests
import soundfile

from tests.gateway.openai.calls import IGNORED, refused, strict_events
from tests.support import samples

# The simulator begins each reply so, and a text must too if it is to be read exactly.
MARK = "[simulated] "
SAY = {"model": "tts-1", "voice": "alloy", "input": MARK + "Hello there."}
ECHO = {"when": r'内容。 \[simulated\] (.*)"', "say": "\\1"}
SECONDS = len("[simulated] Hello there.") * 0.04
SENTENCES = [f"{MARK}Sentence {n} {'goes on and on, ' * 11}and ends." for n in ("one", "two")]


@pytest.fixture(autouse=True)
def reads_exactly(served):
    served.script(ECHO)


@pytest.mark.parametrize(
    ("format", "content_type"),
    [
        (None, "audio/mpeg"),
        ("wav", "audio/wav"),
        ("flac", "audio/flac"),
        ("opus", "audio/ogg"),
        ("aac", "audio/aac"),
    ],
)
def test_each_format_is_read_by_common_readers(client, format, content_type):
    reply = client.audio.speech.create(**SAY, response_format=format)
    assert reply.response.headers["Content-Type"] == content_type
    assert reply.response.headers[IGNORED] == "voice"
    sound, rate = samples.decode_audio(reply.content)
    assert len(sound) / rate == pytest.approx(SECONDS, abs=0.15)
    assert samples.dominant_frequency(sound, rate) == pytest.approx(300, abs=5)
    if format in ("wav", "flac"):
        assert len(soundfile.read(io.BytesIO(reply.content))[0]) == len(sound)
    if format == "wav":
        with wave.open(io.BytesIO(reply.content)) as file:
            assert len(file.readframes(file.getnframes())) == 2 * len(sound)


@pytest.mark.parametrize("speed", [0.25, 1, 1.5, 4])
def test_speed_changes_the_length_and_not_the_pitch(client, speed):
    data = client.audio.speech.create(**SAY, response_format="pcm", speed=speed).content
    sound = np.frombuffer(data, "<i2") / 32768
    assert len(sound) / 24_000 == pytest.approx(SECONDS / speed, rel=0.12)
    assert samples.dominant_frequency(sound, 24_000) == pytest.approx(300, abs=8)


def test_a_long_text_is_read_in_order_and_in_its_style(served, client):
    earlier = len(served.journal())
    request = SAY | {"input": " ".join(SENTENCES), "instructions": "Whisper"}
    data = client.audio.speech.create(**request, response_format="pcm").content
    turns = [turn for turn in served.journal()[earlier:] if turn["speech"]]
    for sentence, turn in zip(SENTENCES, turns, strict=True):
        assert sentence in turn["heard"] and "Whisper" in turn["prompt"]
    characters = sum(map(len, SENTENCES))
    assert len(data) / 48_000 == pytest.approx(characters * 0.04, abs=0.1)


def test_events_carry_the_same_sound(served, client):
    body = SAY | {"response_format": "pcm"}
    response = served.post("/v1/audio/speech", body | {"stream_format": "sse"})
    *deltas, done = strict_events(None, response.text)
    data = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert data == client.audio.speech.create(**body).content
    assert done["type"] == "speech.audio.done" and done["usage"]["output_tokens"] > 0


def test_sound_is_sent_as_it_is_made_and_a_late_failure_breaks_it_off(served):
    served.script({"when": "Sentence two", "then": "crash-after-text"}, ECHO)
    response = served.post("/v1/audio/speech", SAY | {"input": " ".join(SENTENCES)}, stream=True)
    chunks = response.iter_content(1000)
    assert response.status_code == 200 and next(chunks)
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        list(chunks)


def test_a_wrong_reading_is_replaced_by_the_retry(served, client):
    served.script({"say": "Certainly. I will gladly read it for you.", "once": True}, ECHO)
    data = client.audio.speech.create(**SAY, response_format="pcm").content
    assert len(data) / 48_000 == pytest.approx(SECONDS, abs=0.1)


def test_a_reading_that_stays_wrong_is_named_in_the_last_event(served):
    served.script({"say": "Hello you."})
    response = served.post("/v1/audio/speech", SAY | {"stream_format": "sse"})
    (warning,) = strict_events(None, response.text)[-1]["warnings"]
    assert "said '[simulated] Hello you.' for '[simulated] Hello there.'" in warning


def test_an_empty_reading_is_asked_for_again(served, client):
    served.script({"say": "", "bare": True, "once": True}, ECHO)
    data = client.audio.speech.create(**SAY, response_format="pcm").content
    assert len(data) / 48_000 == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"say": "?", "repeat": 100}, "degenerate_output"),
        ({"say": " ".join(map(str, range(200)))}, "runaway_reply"),
    ],
    ids=["loop", "limit"],
)
def test_a_reading_that_is_not_whole_is_a_failure(served, client, rule, code):
    served.script(rule | {"when": "朗读"})
    error = refused(client.audio.speech.create, **SAY, response_format="flac", status=502)
    assert error.code == code


@pytest.mark.parametrize(
    ("text", "format"),
    [("”", "mp3"), ("😀", "wav"), ("... !", "flac"), ("\n", "opus"), ("---", "aac")],
)
def test_a_text_without_words_gives_a_brief_silence(client, text, format):
    reply = client.audio.speech.create(**SAY | {"input": text}, response_format=format)
    sound, rate = samples.decode_audio(reply.content)
    assert len(sound) / rate == pytest.approx(0.2, abs=0.1)
    assert np.abs(sound).max() < 0.001


def test_words_that_are_not_read_are_named_in_a_header(client):
    reply = client.audio.speech.create(**SAY | {"input": SAY["input"] + "<!-- 草稿 -->"})
    assert any("comments" in value for value in reply.response.headers.values())


def test_a_reading_without_sound_is_a_failure(served, client):
    served.script(ECHO | {"speech": "none"})
    assert refused(client.audio.speech.create, **SAY, status=502).code == "no_speech"


@pytest.mark.parametrize(
    "fields",
    [
        {"input": ""},
        {"input": "a" * 4097},
        {"instructions": "a" * 4097},
        {"response_format": "wma"},
        {"stream_format": "json"},
        {"speed": 5},
    ],
)
def test_a_bad_value_is_refused_by_name(client, fields):
    assert [refused(client.audio.speech.create, **SAY | fields).param] == list(fields)

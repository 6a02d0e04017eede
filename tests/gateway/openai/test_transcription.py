import json
import re

import numpy as np
import openai
import pytest
from openai.types.audio import (
    Transcription,
    TranscriptionTextDeltaEvent,
    TranscriptionTextDoneEvent,
    TranscriptionVerbose,
    Translation,
    TranslationVerbose,
)

from omni_ascend import Client
from omni_ascend.gateway.openai.parameters import with_warnings
from tests.gateway.openai.calls import IGNORED, data_lines, refused, strict
from tests.support import samples
from tests.support.voices import speech

NAME_THE_TONE = {"when": r"at (\d+) Hz", "say": "\\1"}
SHORT = ("问题.wav", samples.audio_bytes(samples.tone(2)))
LONG = ("talk.flac", samples.audio_bytes(samples.with_pauses([20, 20, 20]), format="flac"))
LONG_TEXT = "[simulated] 300 [simulated] 400 [simulated] 500"


@pytest.fixture(autouse=True)
def names_the_tone(served):
    served.script(NAME_THE_TONE)


@pytest.fixture
def transcribe(client):
    def transcribe(file, **options):
        create = client.audio.transcriptions.with_raw_response.create
        return create(file=file, model="whisper-1", **options)

    return transcribe


def test_a_long_recording_is_heard_whole_and_in_order(served, transcribe):
    earlier = len(served.journal())
    reply = strict(Transcription, transcribe(LONG).text)
    turns = [turn for turn in served.journal()[earlier:] if "audio" in turn["heard"]]
    assert reply.text == LONG_TEXT
    assert reply.usage.input_tokens == sum(turn["positions"] for turn in turns)


def test_segments_meet_in_the_pauses(transcribe):
    options = {"response_format": "verbose_json", "timestamp_granularities": ["segment"]}
    reply = strict(TranscriptionVerbose, transcribe(LONG, **options).text)
    first, second, third = reply.segments
    assert (reply.text, reply.duration) == (LONG_TEXT, 61.2)
    assert first.start == 0 and 20 <= first.end == second.start <= 20.6
    assert 40.6 <= second.end == third.start <= 41.2 and third.end == 61.2


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", "[simulated] 440\n"),
        ("srt", "1\n00:00:00,000 --> 00:00:02,000\n[simulated] 440\n\n"),
        ("vtt", "WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n[simulated] 440\n\n"),
    ],
)
def test_the_text_formats(transcribe, format, expected):
    assert transcribe(SHORT, response_format=format).parse() == expected


@pytest.mark.parametrize(
    ("format", "model"), [("json", Translation), ("verbose_json", TranslationVerbose)]
)
@pytest.mark.filterwarnings("ignore:deprecated")  # the package says so of translations
def test_a_translation_asks_for_english(served, client, format, model):
    create = client.audio.translations.with_raw_response.create
    response = create(file=SHORT, model="whisper-1", response_format=format)
    assert strict(model, response.text).text == "[simulated] 440"
    assert "into English" in served.journal()[-1]["prompt"]


def test_language_and_hints_reach_the_model(served, transcribe):
    hints = {"prompt": "昇腾", "keywords": ["CANN", "NPU"]}
    chunking = {"type": "server_vad"}
    response = transcribe(SHORT, language="zh", temperature=0, chunking_strategy=chunking, **hints)
    assert response.headers[IGNORED] == "chunking_strategy, temperature"
    prompt = served.journal()[-1]["prompt"]
    assert "昇腾 CANN, NPU" in prompt and "逐字记录" in prompt


def test_silence_does_not_go_to_the_model(served, transcribe):
    sound = np.concatenate([samples.silence(70), samples.tone(3)])
    response = transcribe(("a", samples.audio_bytes(sound)), response_format="verbose_json")
    (segment,) = response.parse().segments
    assert segment.start > 40 and segment.end == 73
    earlier = len(served.journal())
    assert transcribe(("a", samples.audio_bytes(samples.silence(5)))).parse().text == ""
    assert len(served.journal()) == earlier


def test_a_stream_adds_up_to_the_text(served):
    response = served.post("/v1/audio/transcriptions", files={"file": LONG}, data={"stream": True})
    *deltas, done, _ = data_lines(response.text)
    said = [strict(TranscriptionTextDeltaEvent, delta).delta for delta in deltas]
    assert len(said) == 3
    assert "".join(said) == strict(TranscriptionTextDoneEvent, done).text == LONG_TEXT


def test_every_form_has_the_warnings_that_python_gives(served, transcribe):
    rambling = " ".join(f"w{number}" for number in range(600))
    served.script(
        {"when": "at 300 Hz", "say": "", "bare": True},
        {"when": "at 400 Hz", "say": rambling},
        {"when": "at 500 Hz", "say": "la ", "repeat": 200},
    )
    expected = Client(served.url, api_key=served.key).transcribe(LONG[1])
    empty, cut, looping = warnings = list(expected.warnings)
    assert "from 0:00:00 to 0:00:20 is left out: there is sound" in empty
    assert "from 0:00:20 to 0:00:41 was cut by the token limit" in cut
    assert "from 0:00:41 to 0:01:01 is left out: the model gave only repetition" in looping
    for form in ("json", "verbose_json"):
        reply = json.loads(transcribe(LONG, response_format=form).text)
        assert (reply["text"], reply["warnings"]) == (expected.text, warnings)
    headers = transcribe(LONG, response_format="srt", temperature=0).headers
    assert headers["X-Omni-Ascend-Warning"] == " ".join(warnings)
    assert headers["Access-Control-Expose-Headers"] == f"{IGNORED}, X-Omni-Ascend-Warning"
    stream = served.post("/v1/audio/transcriptions", files={"file": LONG}, data={"stream": True})
    assert json.loads(data_lines(stream.text)[-2])["warnings"] == warnings


def test_subtitles_follow_the_speech_as_they_do_in_python(served, transcribe):
    served.script({"say": "The first sentence is here. And then comes the second one."})
    sound = np.concatenate([samples.silence(2), speech(), samples.silence(4), speech()])
    recording = samples.audio_bytes(sound)
    subtitles = transcribe(("a.wav", recording), response_format="srt").parse()
    assert subtitles == Client(served.url, api_key=served.key).transcribe(recording).render("srt")
    times = [float(time.replace(",", ".")) for time in re.findall(r"\d\d,\d{3}", subtitles)]
    assert times == pytest.approx([2, 5, 9, 12], abs=0.2)


def test_many_warnings_make_a_short_header():
    header = with_warnings({}, ["x" * 100] * 500)["X-Omni-Ascend-Warning"]
    assert len(header) < 2000 and "484 more" in header


def test_a_piece_that_crashes_the_engine_fails_the_whole_and_is_located(served, client, transcribe):
    served.script({"when": "at 400 Hz", "then": "crash"}, NAME_THE_TONE)
    recording = ("a.wav", samples.audio_bytes(samples.with_pauses([19, 19])))
    error = refused(transcribe, recording, status=502)
    assert error.code == "engine_crashed" and "from 0:00:19 to 0:00:39" in error.message
    stream = client.audio.transcriptions.create(file=LONG, model="any", stream=True)
    assert next(stream).delta == "[simulated] 300"
    with pytest.raises(openai.APIError, match="to 0:00:41 failed"):
        next(stream)


@pytest.mark.parametrize(
    ("param", "options"),
    [
        ("response_format", {"response_format": "docx"}),
        ("timestamp_granularities", {"timestamp_granularities": ["segment", "word"]}),
        ("include", {"include": ["logprobs"]}),
        ("known_speaker_names", {"known_speaker_names": ["Ann"]}),
        ("language", {"language": "tlh"}),
        ("stream", {"stream": True, "response_format": "srt"}),
        ("prompt", {"prompt": "a" * 70_000}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(transcribe, param, options):
    assert refused(transcribe, SHORT, **options).param == param


@pytest.mark.parametrize("content", [b"", b"just some notes", LONG[1][:30]], ids=len)
def test_a_bad_file_is_refused_under_its_own_name(transcribe, content):
    error = refused(transcribe, ("会议.flac", content))
    assert error.code == "invalid_media" and error.body["message"].startswith("会议.flac ")


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", b"{}"),
        ("multipart/form-data", b""),
        ("multipart/form-data; boundary=b", b"no parts"),
        ("multipart/form-data; boundary=b", b"--b\r\nnot a header\r\n\r\n\r\n--b--\r\n"),
        ("multipart/form-data; boundary=b", b"--b\r\n\r\nnameless\r\n--b--\r\n"),
        (
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nRIFF and no end',
        ),
    ],
)
def test_a_broken_form_is_refused(served, content_type, body):
    headers = served.headers | {"Content-Type": content_type}
    response = served.post("/v1/audio/transcriptions", data=body, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_form")


@pytest.mark.parametrize("files", [[("audio", ("a", b"x"))], [("file", SHORT), ("file", SHORT)]])
def test_a_form_needs_exactly_one_file(served, files):
    response = served.post("/v1/audio/transcriptions", files=files)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "file")


def test_a_stopped_recording_gives_its_readable_part_and_a_warning(transcribe):
    reply = json.loads(transcribe(samples.FILES / "stopped.mp3").text)
    assert "[simulated]" in reply["text"] and "cut short" in reply["warnings"][0]


def test_the_track_with_speech_is_read_and_another_can_be_chosen(transcribe):
    film = samples.FILES / "two-tracks.mkv"
    reply = json.loads(transcribe(film).text)
    assert "[simulated]" in reply["text"] and "only track 2" in reply["warnings"][0]
    assert transcribe(film, extra_body={"track": 1}).parse().text == ""
    for track, cause in [(3, "no sound track 3"), ("first", "not a track's number")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            transcribe(film, extra_body={"track": track})

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

import omni_ascend
from omni_ascend import Audio, AudioDelta, Client, Image, MediaError, TextDelta, UsageError, Video
from tests.support import chatting, samples
from tests.support.chatting import last_prompt

module_server, served = chatting.module_server, chatting.served

PUBLIC = {
    *["Client", "Conversation", "Audio", "Image", "Video", "__version__"],
    *["AsyncClient", "AsyncConversation", "AsyncReplyStream", "AsyncTalk"],
    *["Reply", "ReplyStream", "TextDelta", "AudioDelta", "Notice", "Prompt", "Usage"],
    *["Transcript", "Segment", "Reading", "Passage", "Difference", "Talk", "Moment"],
    *["Document", "ThoughtDelta", "Logprob", "ReplyInParts", "CaseResult"],
    *["OmniError", "UsageError", "RefusedError", "MediaError", "EngineError"],
    *["UnavailableError", "BusyError", "LoadingError", "UnreachableError"],
}


def test_the_public_names_are_these_and_each_is_documented():
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    assert set(omni_ascend.__all__) == set(dir(omni_ascend)) == PUBLIC
    for name in PUBLIC:
        assert getattr(omni_ascend, name)
        assert f"`{name}" in manual


def test_a_path_bytes_and_an_array_are_the_same_recording(served):
    stereo = np.stack([samples.tone(rate=44_100) * 32767] * 2, axis=1).astype(np.int16)
    path = Path("question.wav")
    for audio in [Audio(path), Audio(str(path)), Audio(path.read_bytes()), Audio(stereo, 44_100)]:
        assert Client().chat(audio).text.endswith("audio 1.0 s at 440 Hz.")


def voices_heard(served):
    return [part for part in served.journal()[-1]["context"] if part["kind"] == "audio"]


def test_every_call_takes_a_voice_in_every_form(served):
    client, path = Client(), Path("voice.wav")
    calls = [
        lambda voice: client.chat("Hi", speak=True, voice=voice),
        lambda voice: client.conversation(voice=voice).chat("Hi", speak=True),
        lambda voice: client.speak("Hi", voice=voice),
    ]
    served.script({"say": "Hi"})
    for call in calls:
        for voice in (str(path), path, path.read_bytes()):
            call(voice)
            assert [clip["hertz"] for clip in voices_heard(served)] == [220]


def test_a_long_voice_sample_is_shortened_and_that_is_said(served):
    with pytest.warns(UserWarning, match="first 24 s"):
        Client().chat("Hi", speak=True, voice=Audio(samples.tone(30), 16_000))
    assert [clip["seconds"] for clip in voices_heard(served)] == [24]
    with pytest.raises(MediaError, match="more than 30 s"):
        Client().chat("Hi", speak=True, voice=Audio(samples.tone(31), 16_000))


def test_a_video_is_transcribed_by_its_sound(served):
    assert "Hz" in Client().transcribe(Video("clip.mp4")).text


def test_the_deltas_add_up_to_the_reply(served):
    with Client().stream("Hello", speak=True) as stream:
        deltas = list(stream)
    reply = stream.reply
    assert "".join(delta.text for delta in deltas if isinstance(delta, TextDelta)) == reply.text
    assert b"".join(delta.pcm for delta in deltas if isinstance(delta, AudioDelta)) == reply.pcm
    assert samples.dominant_frequency(reply.samples, reply.rate) == pytest.approx(300, abs=2)
    reply.save("reply.flac")
    assert soundfile.info("reply.flac").frames == len(reply.samples)


def test_leaving_the_client_stops_what_it_left_open(served):
    with Client() as client:
        stream = client.stream("endless")
        next(iter(stream))
        assert served.engines("state") == ["busy"]
    served.wait_for("ready")
    with pytest.raises(UsageError, match="closed before"):
        _ = stream.reply


def test_a_dropped_stream_frees_the_engine(served):
    client = Client(timeout=30)
    for _ in client.stream("endless"):
        break
    assert 'text "Next"' in client.chat("Next").text


@pytest.mark.parametrize(
    ("inputs", "options", "words"),
    [
        ([Path("a.wav")], {}, "Wrap it in"),
        ([b"RIFF"], {}, "Wrap it in"),
        ([None], {}, "Wrap it in"),
        ([Audio(np.zeros(9))], {}, "needs its rate"),
        ([Audio(b"RIFF", 16_000)], {}, "states its own rate"),
        ([Image(np.zeros((2, 2)))], {}, "is no file"),
        (["hi"], {"voice": Audio("a.wav")}, "speak=True"),
        (["hi"], {"voice": Image("a.png"), "speak": True}, "has no sound"),
        (["hi"], {"voice": io.BytesIO(b"RIFF"), "speak": True}, "open file"),
        (["hi"], {"max_tokens": 0}, "at least 1"),
    ],
)
def test_nothing_is_ignored_in_silence(inputs, options, words):
    with pytest.raises(UsageError, match=words):
        Client().stream(*inputs, **options)


def test_a_bad_file_is_named_before_the_server_is_asked(tmp_path):
    with pytest.raises(MediaError, match=r"gone\.png does not exist"):
        Client().stream(Image(tmp_path / "gone.png"))


def test_transcribe_gives_each_piece_and_then_the_whole(served):
    served.script({"when": r"at (\d+) Hz", "say": r"\1"})
    pieces, recording = [], Audio(samples.with_pauses([20, 20]), 16_000)
    transcript = Client().transcribe(recording, hint="Ascend", on_segment=pieces.append)
    assert [piece.text for piece in pieces] == ["[simulated] 300", "[simulated] 400"]
    assert transcript.segments == tuple(pieces)
    assert "Ascend" in last_prompt(served)


def test_speak_streams_its_speech_and_reports_other_words(served):
    served.script({"say": "Good evening."})
    deltas = []
    reading = Client().speak("Good morning.", on_audio=deltas.append)
    assert b"".join(delta.pcm for delta in deltas) == reading.pcm != b""
    assert ("morning", "evening") in [(one.expected, one.said) for one in reading.differences]


@pytest.mark.parametrize("job", ["transcribe", "speak", "talk"])
def test_the_legacy_protocol_is_refused_where_it_cannot_serve(job):
    with pytest.raises(UsageError, match=f"cannot {job}"):
        getattr(Client(protocol="legacy"), job)("a")

"""The command, both clients and the OpenAI route, on the simulator, which names each pitch."""

import asyncio
import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from openai.types.audio import (
    TranscriptionDiarized,
    TranscriptionTextDeltaEvent,
    TranscriptionTextDoneEvent,
    TranscriptionTextSegmentEvent,
)

from omni_ascend import AsyncClient, Audio, Client, MediaError, UnreachableError
from tests.gateway.openai.calls import IGNORED, b64, client_of, data_lines, refused, strict
from tests.support import samples
from tests.support.environment import free_port, run_cli
from tests.support.serving import start_serve
from tests.support.speaker_models import HIGH, LOW, MIDDLE, hum, meeting, write_speaker_models

SPOKEN = [(1, 5, LOW), (6, 12, HIGH), (12.5, 15, LOW), (16, 20, MIDDLE)]
WAV = samples.audio_bytes(meeting(*SPOKEN, seconds=21))
NAME_THE_PITCH = {"when": r"at (\d+) Hz", "say": r"\1"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_speaker_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, models):
    with start_serve(tmp_path_factory.mktemp("speakers"), "--speaker-models", models) as served:
        yield served


@pytest.fixture
def served(shared_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.wav").write_bytes(WAV)
    shared_server.script(NAME_THE_PITCH)
    return shared_server


@pytest.fixture
def diarize(served):
    def diarize(**options):
        options = {"response_format": "diarized_json"} | options
        create = client.audio.transcriptions.with_raw_response.create
        return create(file=("a.wav", WAV), model="gpt-4o-transcribe-diarize", **options)

    with client_of(served) as client:
        yield diarize


def data_url(sound, **options):
    return "data:audio/wav;base64," + b64(samples.audio_bytes(sound, **options))


def assert_is_the_meeting(segments, names="ABAC"):
    assert [one.speaker for one in segments] == list(names)
    assert np.allclose(
        [(one.start, one.end) for one in segments], np.array(SPOKEN)[:, :2], atol=0.2
    )
    heard = [int(one.text.split()[-1]) for one in segments]
    assert heard == pytest.approx([pitch for *_, pitch in SPOKEN], rel=0.1)


def test_one_pass_gives_every_format_and_its_json_gives_them_again(served, models):
    Path("anna.wav").write_bytes(samples.audio_bytes(meeting((0, 3, HIGH))))
    before = len(served.journal())
    flags = ["--speakers", "auto", "--speaker-models", models, "--known-speaker", "安娜=anna.wav"]
    outputs = ["-o", "a.srt", "-o", "a.json", "-o", "a.vtt", "-o", "-"]
    first = served.cli("transcribe", "a.wav", *flags, *outputs)
    assert first.returncode == 0, first.stderr
    assert sum("audio" in turn["heard"] for turn in served.journal()[before:]) == 4
    names = ["A", "安娜", "A", "B"]
    assert [line.partition(": ")[0] for line in first.stdout.splitlines()] == names
    assert [one["speaker"] for one in json.loads(Path("a.json").read_text())["segments"]] == names
    assert "\n安娜: [simulated]" in Path("a.srt").read_text()
    assert "\n<v 安娜>[simulated]" in Path("a.vtt").read_text()

    again = run_cli("transcribe", "a.json", "-o", "b/", *(f"-f{f}" for f in ("srt", "vtt", "json")))
    assert again.returncode == 0, again.stderr
    for name in ("a.srt", "a.vtt", "a.json"):
        assert Path("b", name).read_text() == Path(name).read_text()


def test_the_client_reports_both_passes_and_loses_no_sound(served, models):
    listened, segments, before = [], [], len(served.journal())
    transcript = Client(served.url).transcribe(
        WAV,
        speakers=3,
        speaker_models=models,
        on_listening=listened.append,
        on_segment=segments.append,
    )
    assert_is_the_meeting(transcript.segments)
    assert (listened, tuple(segments), transcript.seconds) == ([9, 17, 21], transcript.segments, 21)
    heard = [turn["heard"] for turn in served.journal()[before:]]
    assert sum(map(float, re.findall(r"([\d.]+) s", " ".join(heard)))) == pytest.approx(21, abs=0.2)


def test_the_async_client_takes_known_speakers(served, models):
    async def transcribe():
        async with AsyncClient(served.url) as client:
            known = {"Li": Audio(hum(LOW, 2), 16_000)}
            return await client.transcribe("a.wav", known_speakers=known, speaker_models=models)

    assert_is_the_meeting(asyncio.run(transcribe()).segments, ["Li", "A", "Li", "B"])


def test_a_resumed_run_neither_listens_nor_asks_again(served, models):
    client, listened = Client(served.url), []
    options = {"speaker_models": models, "resume_folder": "kept", "on_listening": listened.append}
    served.script({"when": r"at (8|9)\d\d Hz", "say": "?", "repeat": 300}, NAME_THE_PITCH)
    assert client.transcribe("a.wav", speakers=3, **options).missing_seconds
    served.script(NAME_THE_PITCH)
    served.wait_for()
    before = len(served.journal())
    listened.clear()
    assert_is_the_meeting(client.transcribe("a.wav", speakers=3, **options).segments)
    asked = [turn["heard"] for turn in served.journal()[before:] if "audio" in turn["heard"]]
    assert not listened and len(asked) == 1, asked


def test_another_count_is_not_answered_from_the_journal(served, models):
    options = {"speaker_models": models, "resume_folder": "kept"}
    for count, names in ((1, "A"), (3, "ABAC")):
        with closing(Client(served.url).transcribe_each([WAV], speakers=count, **options)) as each:
            assert [one.speaker for one in next(each).segments] == list(names)
        assert list(Path("kept").iterdir())


def test_a_bad_file_or_a_server_that_is_down_is_named_before_the_listening(served, models):
    listened = []
    options = {"speakers": 2, "speaker_models": models, "on_listening": listened.append}
    with pytest.raises(MediaError):
        Client(served.url).transcribe(b"not sound", **options)
    with pytest.raises(UnreachableError):
        Client(f"http://127.0.0.1:{free_port()}").transcribe(WAV, **options)
    assert not listened


def test_diarized_json_names_known_speakers(diarize):
    wide = np.repeat(hum(MIDDLE, 10), 3)
    answer = diarize(
        known_speaker_names=["agent", "customer"],
        known_speaker_references=[data_url(wide, rate=48_000), data_url(hum(LOW, 2))],
        chunking_strategy="auto",
    )
    reply = strict(TranscriptionDiarized, answer.text)
    assert_is_the_meeting(reply.segments, ["customer", "A", "customer", "agent"])
    assert (reply.duration, reply.text) == (21, " ".join(one.text for one in reply.segments))
    assert len({one.id for one in reply.segments}) == 4 and IGNORED not in answer.headers


def test_a_stream_sends_the_same_segments(diarize):
    *events, done, end = data_lines(diarize(stream=True).http_response.read().decode())
    deltas = [strict(TranscriptionTextDeltaEvent, event) for event in events[::2]]
    segments = [strict(TranscriptionTextSegmentEvent, event) for event in events[1::2]]
    assert_is_the_meeting(segments)
    assert [one.segment_id for one in deltas] == [one.id for one in segments]
    assert strict(TranscriptionTextDoneEvent, done).text == "".join(one.delta for one in deltas)
    assert end == "[DONE]"


def test_the_route_takes_a_count(diarize):
    reply = diarize(extra_body={"speakers": 1}).parse()
    assert [one.speaker for one in reply.segments] == ["A"]


@pytest.mark.parametrize(
    ("param", "names", "references"),
    [
        ("known_speaker_references", ["Ann"], []),
        ("known_speaker_references", ["Ann"], ["A" * (2**24 + 1)]),
        ("known_speaker_references[0]", ["Ann"], ["data:audio/wav;base64,bm90IHNvdW5k"]),
        ("known_speaker_references[0]", ["Ann"], ["data:audio/wav;base64,?"]),
        ("known_speaker_references[0]", ["Ann"], [data_url(samples.silence(3))]),
        ("known_speaker_names", ["Ann", "Ann"], ["AA", "AA"]),
    ],
    ids=["none", "huge", "no sound", "no base64", "silent", "twice"],
)
def test_a_bad_known_speaker_is_refused_by_its_field(diarize, param, names, references):
    options = {"known_speaker_names": names, "known_speaker_references": references}
    assert refused(diarize, **options).param == param


def test_a_server_without_the_models_says_so_until_they_are_there(tmp_path, models):
    with start_serve(tmp_path) as served, client_of(served) as client:
        ask = {"file": ("a.wav", WAV), "model": "any", "response_format": "diarized_json"}
        error = refused(client.audio.transcriptions.create, **ask)
        assert error.code == "speakers_unavailable" and "download --speakers" in error.message
        assert str(tmp_path) not in error.message
        shutil.copytree(models, tmp_path / "speakers")
        assert len(client.audio.transcriptions.create(**ask).segments) == 4

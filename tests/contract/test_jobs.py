"""One short run of each speech job, through the gateway and on a bare engine."""

import json
import shutil

import pytest
import soundfile

from omni_ascend import Audio, Client
from omni_ascend.client.jobs.journal import journal_path
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.speech.prompts import Question
from tests.support import samples
from tests.support.behaviours import ask_for, with_broken_weights
from tests.support.engines import start_bare_engine
from tests.support.environment import run_cli
from tests.support.serving import QUICK, start_serve


@pytest.fixture(scope="module", params=["gateway", "bare"])
def server(request, engine_kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    if request.param == "bare":
        started = start_bare_engine(engine_kind, folder, env=QUICK)
    else:
        started = start_serve(folder, *engine_kind.serve_arguments)
    with started as server:
        yield server


def run(server, *arguments):
    result = run_cli(*arguments, "--url", server.url, timeout=280)
    assert result.returncode == 0, result.stderr
    return result


def test_transcribe_gives_each_piece_its_text(server, engine_kind, tmp_path):
    soundfile.write(tmp_path / "a.flac", samples.with_pauses([15, 15]), 16_000)
    result = run(server, "transcribe", tmp_path / "a.flac", "--format", "json")
    first, second = json.loads(result.stdout)["segments"]
    assert 15 <= first["end"] == second["start"] <= 15.6
    endings = ["sounds alike."] * 2 if engine_kind.real else ["at 300 Hz.", "at 400 Hz."]
    assert all(map(str.endswith, (first["text"], second["text"]), endings))


def test_transcribe_resumes_a_journal_of_longer_pieces(server, tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, samples.with_pauses([27, 26]), 16_000)
    journal = journal_path(tmp_path, Recording(path).digest(), Question().prompt)
    done = {"0.000-27.443": {"text": "Earlier.", "cut": False}}
    journal.with_suffix(".journal").write_text(json.dumps({"version": 1, "pieces": done}))
    first, *rest = Client(server.url).transcribe(path, resume_folder=tmp_path).segments
    assert (first.text, len(rest), rest[-1].end) == ("Earlier.", 2, 53.6)
    assert all(segment.end - segment.start <= 22 for segment in rest)


@pytest.mark.parametrize(
    ("behaviour", "words"), [("question-marks", "only repetition"), ("nothing", "no words")]
)
def test_transcribe_names_what_it_leaves_out(server, behaviour, words):
    sound = Audio(samples.with_pauses([1.5, 1.5]), 16_000)
    transcript = Client(server.url).transcribe(sound, hint=ask_for(server, behaviour))
    (warning,) = transcript.warnings
    assert "from 0:00:00 to 0:00:04 is left out" in warning and words in warning
    assert (transcript.text, transcript.missing_seconds) == ("", pytest.approx(3.6))


def test_weights_that_fail_on_long_clips_hear_everything(engine_kind, tmp_path):
    kind, env = with_broken_weights(engine_kind, tmp_path, "long-clips-degenerate")
    sound = Audio(samples.tone(28), 16_000)
    with start_bare_engine(kind, tmp_path / "engine", env=env) as engine:
        client = Client(engine.url)
        transcript, reply = client.transcribe(sound), client.chat(sound)
    assert (len(transcript.segments), transcript.warnings, reply.warnings) == (2, (), ())


def test_speak_retries_once_and_keeps_one_whole_reading(server, engine_kind, tmp_path):
    result = run(server, "speak", "Good morning.", "-o", tmp_path / "a.wav", "--json")
    (passage,) = json.loads(result.stdout)["passages"]
    assert passage["attempts"] == 2
    assert "differs from the text" in result.stderr
    expected = 3.3 if engine_kind.real else 0.04 * len(passage["said"])
    assert soundfile.info(tmp_path / "a.wav").duration == pytest.approx(expected, abs=0.3)


def test_talk_listens_to_sound_and_answers_in_the_pause(server, tmp_path):
    (tmp_path / "q.mp4").write_bytes(samples.video_bytes(2))
    result = run(server, "talk", tmp_path / "q.mp4", "-o", tmp_path / "r.wav", "--max-reply", 2)
    events = json.loads((tmp_path / "r.timeline.json").read_text())["events"]
    opening = [(event["kind"], event["chunk"]) for event in events[:4]]
    assert opening == [("listen", 1), ("listen", 2), ("listen", 3), ("text", 4)]
    assert result.stdout.strip()
    assert soundfile.info(tmp_path / "r.wav").duration >= 0.8


def test_talk_notices_that_a_bare_engine_cannot_see(engine_kind, tmp_path):
    blind = shutil.ignore_patterns("vision")
    models = shutil.copytree(engine_kind.model_folder, tmp_path / "models", ignore=blind)
    (tmp_path / "q.mp4").write_bytes(samples.video_bytes(3))
    with start_bare_engine(engine_kind, tmp_path / "engine", model_folder=models) as engine:
        result = run_cli("talk", "q.mp4", "--url", engine.url, cwd=tmp_path)
    shutil.rmtree(models)
    assert result.returncode == 1
    assert "vision file" in result.stderr

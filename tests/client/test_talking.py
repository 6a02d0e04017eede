import json
import os
import signal
import subprocess

import numpy as np
import pytest
import soundfile

from omni_ascend.client.chat.inputs import Audio
from omni_ascend.client.talk.call import Talk
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError
from tests.support import chatting, samples
from tests.support.environment import CLI, GUARD, PATIENCE
from tests.support.sound_card import sound_card

module_server = chatting.module_server


@pytest.fixture
def served(module_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module_server.script()
    return module_server


def question(*more):
    return np.concatenate([samples.tone(3), samples.silence(1), *more])


def test_a_video_is_sent_in_real_time_and_the_reply_is_recorded(served, tmp_path):
    (tmp_path / "视频.MP4").write_bytes(samples.video_bytes(2))
    result = served.cli("talk", "视频.MP4", "--max-reply", 2, "--system", "Be brief")
    assert result.returncode == 0, result.stderr
    assert "image 64x48" in result.stdout
    assert "still talking" in result.stderr
    prompt = served.journal()[-1]["prompt"]
    assert (prompt.count("[image]"), "Be brief" in prompt) == (2, True)
    (recording,) = tmp_path.glob("talk-*.wav")
    timeline = json.loads(recording.with_suffix(".timeline.json").read_text())
    assert timeline["text"] == result.stdout.strip()
    assert all(event["time"] >= event["chunk"] for event in timeline["events"])
    spoken = sum(event["seconds"] for event in timeline["events"] if event["kind"] == "audio")
    assert soundfile.info(recording).duration == pytest.approx(spoken)
    assert spoken >= 2


def test_the_microphone_is_heard_and_the_reply_is_played(served, tmp_path):
    card = sound_card(tmp_path, question(samples.silence(5)))
    result = served.cli("talk", "--seconds", 4, "--max-reply", 0, "-o", "r.wav", env=card.env)
    assert result.returncode == 0, result.stderr
    assert "audio 3.0 s at 440 Hz" in result.stdout
    recorded, _ = soundfile.read("r.wav")
    assert len(recorded) == 24_000
    assert card.played()[:24_000] == pytest.approx(recorded, abs=1e-4)


def test_model_text_cannot_drive_the_terminal(served):
    served.script({"say": "\x1b[2J"})
    soundfile.write("question.wav", question(), 16_000)
    result = served.cli("talk", "question.wav", "--max-reply", 1)
    assert "\\x1b[2J" in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_keeps_the_recording_and_frees_the_engine(served, tmp_path, number):
    card = sound_card(tmp_path, question(samples.silence(100)))
    command = [*CLI, "talk", "--url", served.url, "-o", "r.flac", "--timeline", "t.json"]
    with subprocess.Popen(
        command,
        env=os.environ | card.env,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        said = b""
        while b"2 earlier" not in said and (more := process.stdout.read1()):
            said += more
        process.send_signal(number)
        assert process.wait(60 * PATIENCE) == 130
    assert soundfile.info("r.flac").duration >= 1
    assert "440 Hz" in json.loads((tmp_path / "t.json").read_text())["text"]
    served.wait_for()


def test_a_slow_engine_is_reported_and_still_hears_everything(served):
    served.script({"say": "Hm", "tokens_per_second": 1.5, "once": True})
    sound = np.concatenate([samples.silence(4), samples.tone(4)])
    with Talk(Server(served.url), Audio(sound, 16_000), max_reply=0) as talk:
        kinds = [moment.kind for moment in talk]
    assert (kinds.count("behind"), kinds.count("listen")) == (1, 7)
    assert talk.text == "[simulated] Hm"


def test_stop_ends_the_input(served):
    with Talk(Server(served.url), Audio(samples.tone(60), 16_000), max_reply=0) as talk:
        for _ in talk:
            talk.stop()
    assert 1 <= len(talk.timeline) < 30


def test_a_crash_is_raised_and_the_speech_so_far_is_kept(served):
    sound = Audio(question(samples.tone(2, 666), samples.silence(1)), 16_000)
    served.script({"when": "666 Hz", "then": "crash"})
    with pytest.raises(EngineError), Talk(Server(served.url), sound, output="r.wav") as talk:
        list(talk)
    assert soundfile.info("r.wav").duration == 1


@pytest.mark.parametrize(
    ("failure", "fix"), [("ImportError", "extra `mic`"), ("OSError", "libportaudio2")]
)
def test_a_missing_library_is_named_with_its_fix(served, tmp_path, failure, fix):
    (tmp_path / "sounddevice.py").write_text(f"raise {failure}")
    result = served.cli("talk", env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{GUARD}"})
    assert (result.returncode, fix in result.stderr) == (1, True)
    assert not list(tmp_path.glob("talk-*"))


def test_a_bad_file_or_destination_is_refused_before_an_engine_is_taken(served, tmp_path):
    (tmp_path / "a.wav").write_text("no sound")
    result = served.cli("talk", "a.wav")
    assert (result.returncode, result.stderr.startswith("Error: a.wav")) == (1, True)
    assert "overwrite" in served.cli("talk", "a.wav", "-o", "a.wav").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


def test_a_file_shorter_than_the_opening_listens_is_heard_and_answered(served):
    with Talk(Server(served.url), Audio(samples.tone(1, 700), 16_000), max_reply=0) as talk:
        answers = [(one.kind, one.chunk) for one in talk if one.kind in ("listen", "text")]
    assert answers[:4] == [("listen", 1), ("listen", 2), ("listen", 3), ("text", 4)]
    assert 700 in [part.get("hertz") for part in served.journal()[-1]["context"]]

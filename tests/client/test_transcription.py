import json
import os
import re
import signal
import subprocess
from contextlib import closing

import numpy as np
import pytest
import soundfile

from omni_ascend import Audio, Client
from omni_ascend.client.jobs.journal import journal_path
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.errors import MediaError, UsageError
from omni_ascend.speech.prompts import Question
from tests.support import samples
from tests.support.engines import simulator_kind, start_bare_engine
from tests.support.environment import CLI, PATIENCE, free_port, run_cli, wait_until
from tests.support.serving import start_serve

PITCH = {"when": r"at (\d+) Hz", "say": r"\1"}


@pytest.fixture(scope="module")
def two_engines(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("transcribe"), "--replicas", 2) as served:
        yield served


@pytest.fixture
def served(two_engines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_engines.script(PITCH)
    two_engines.wait_for()
    return two_engines


def write(name, *lengths):
    """One piece for each length, at 300, 400, 500... Hz."""
    soundfile.write(name, samples.with_pauses(lengths), 16_000, format="WAV")
    return name


def cli(server, *arguments, code=0):
    result = run_cli("transcribe", "--url", server.url, *arguments)
    assert result.returncode == code, result.stderr
    return result


def pitches(text):
    return [int(pitch) for pitch in re.findall(r"\[simulated\] (\d+)", text)]


def test_pieces_get_fresh_sessions_on_all_engines_and_come_back_in_order(served):
    served.script(PITCH | {"when": "at (300) Hz", "tokens_per_second": 4}, PITCH)
    before = len(served.journal())
    result = cli(served, write("会议.WAV", 20, 20, 20, 20), "--language", "zh-CN")
    assert pitches(result.stdout) == [300, 400, 500, 600]
    heard = [entry for entry in served.journal()[before:] if "audio" in entry["heard"]]
    assert len({entry["pid"] for entry in heard}) == 2
    assert len({entry["session_id"] for entry in heard}) == len(heard) == 4
    assert all("逐字记录。\n<|audio_start|>[audio]" in entry["prompt"] for entry in heard)


def test_silence_is_skipped_and_keeps_its_time(served):
    sound = np.concatenate([samples.silence(60, 44_100), samples.tone(5, rate=44_100)])
    segments = []
    transcript = Client(served.url).transcribe(Audio(sound, 44_100), on_segment=segments.append)
    (segment,) = segments
    assert (pitches(segment.text), segment.end) == ([440], pytest.approx(65))
    assert 37 <= segment.start <= 60
    assert transcript.text == segment.text


@pytest.mark.parametrize(
    ("name", "start"),
    [("o.srt", "1\n00:00:00,000 --> 00:00:02,000\n"), ("o.VTT", "WEBVTT"), ("o.json", "{")],
)
def test_the_extension_picks_the_format(served, tmp_path, name, start):
    (tmp_path / "a.mp3").write_bytes(samples.audio_bytes(samples.tone(2), format="flac"))
    assert cli(served, "a.mp3", "-o", name).stdout == ""
    text = (tmp_path / name).read_text()
    assert text.startswith(start)
    assert "[simulated] 440" in text


def test_every_kind_of_file_is_heard_at_its_pitch(served, tmp_path):
    stereo = np.stack([samples.tone(2, rate=48_000)] * 2, axis=1)
    kinds = ["flac", "ogg", "opus", "mp3", "m4a", "webm"]
    contents = [samples.audio_bytes(stereo, 48_000, kind) for kind in kinds]
    contents += [samples.audio_bytes(stereo, 48_000, "wav", how) for how in ("ULAW", "FLOAT")]
    contents += [samples.unfinished(samples.audio_bytes(stereo, 48_000, "wav", "PCM_24"))]
    names = [f"{index}.WAV" for index in range(len(contents))]
    # A name from an archive made on Chinese Windows.
    names[0] = os.fsdecode("录音.wav".encode("gbk"))
    for name, content in zip(names, contents, strict=True):
        (tmp_path / name).write_bytes(content)
    lines = cli(served, *names, "-f", "json").stdout.splitlines()
    assert [pitches(json.loads(line)["text"]) for line in lines] == [[440]] * len(names)


def test_bad_files_are_named_and_the_rest_of_the_batch_is_done(served, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "cut.wav").write_bytes(samples.audio_bytes(samples.tone(4))[:30])
    names = ["empty.wav", write("a.wav", 1), "cut.wav", "gone.wav", write("b.wav", 1)]
    result = cli(served, *names, "--format", "json", code=1)
    assert [json.loads(line)["file"] for line in result.stdout.splitlines()] == ["a.wav", "b.wav"]
    for problem in ("empty.wav is empty", "cut.wav is truncated", "gone.wav does not exist"):
        assert problem in result.stderr


def test_outputs_overwrite_neither_each_other_nor_an_input(served, tmp_path):
    (tmp_path / "other").mkdir()
    names = ["a.wav", "a.mp3", "other/a.wav", "b.txt"]
    for index, name in enumerate(names):
        (tmp_path / name).write_bytes(samples.audio_bytes(samples.tone(1, 300 + 100 * index)))
    cli(served, *names, "-o", ".")
    outputs = ["a.wav.txt", "a.mp3.txt", "a.wav-2.txt", "b.txt.txt"]
    assert pitches("".join((tmp_path / name).read_text() for name in outputs)) == [
        *range(300, 700, 100)
    ]
    (tmp_path / "link.txt").symlink_to("b.txt")
    assert "overwrite" in cli(served, "link.txt", "-o", "b.txt", code=2).stderr
    assert (tmp_path / "b.txt").read_bytes().startswith(b"RIFF")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["b.wav", "-o", "both.txt"], "several recordings"),
        (["b.wav", "-f", "srt"], "--output FOLDER"),
        (["-l", "chinse"], "chinse"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(served, arguments, words):
    assert words in cli(served, "a.wav", *arguments, code=2).stderr


def test_an_interrupted_run_resumes_by_content_and_prompt(served, home, tmp_path):
    served.script(PITCH | {"when": "at (500) Hz", "repeat": 20, "tokens_per_second": 0.2}, PITCH)
    command = [*CLI, "transcribe", write("a.wav", 20, 20, 20), "-o", "a.txt", "--url", served.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(
                lambda: any(
                    len(pitches(path.read_text())) == 2 for path in home.glob("transcribe/*.jsonl")
                ),
                "two pieces to be done",
            )
        finally:
            process.send_signal(signal.SIGINT)
        assert "same command again" in process.communicate(timeout=60 * PATIENCE)[1]
    (journal,) = home.glob("transcribe/*.jsonl")
    assert (process.returncode, journal.stat().st_mode & 0o777) == (130, 0o600)
    assert not (tmp_path / "a.txt").exists()

    served.script(PITCH | {"say": r"9\1"})
    assert pitches(cli(served, "a.wav", "-l", "zh").stdout) == [9300, 9400, 9500]
    (tmp_path / "a.wav").rename("moved.wav")
    assert pitches(cli(served, "moved.wav").stdout) == [300, 400, 9500]
    assert not journal.exists()


def test_one_job_takes_the_pieces_one_after_another(served):
    served.script(PITCH | {"when": "at (300) Hz", "tokens_per_second": 8}, PITCH)
    before, client = len(served.journal()), Client(served.url)
    client.transcribe(write("a.wav", 20, 20), jobs=1)
    heard = " ".join(entry["heard"] for entry in served.journal()[before:])
    assert re.findall(r"at (\d+) Hz", heard) == ["300", "400"]
    with pytest.raises(UsageError, match="from 1 to 256"):
        client.transcribe("a.wav", jobs=0)


def test_a_damaged_journal_only_costs_time(served, tmp_path):
    name = write("a.wav", 20, 20)
    with closing(Client(served.url).transcribe_each([name], resume_folder="kept")) as stream:
        next(stream)
    (journal,) = (tmp_path / "kept").iterdir()
    journal.write_text('{"version": 1, "key": "0.000-1.000", "text": 5}\n[]\n{"vers')
    transcript = Client(served.url).transcribe(name, resume_folder="kept")
    assert pitches(transcript.text) == [300, 400]


def test_one_crash_is_survived(served):
    served.script({"when": "at 400 Hz", "then": "crash-after-text", "once": True}, PITCH)
    before = sum(served.engines("restarts"))
    assert pitches(cli(served, write("a.wav", 20, 20, 20)).stdout) == [300, 400, 500]
    wait_until(lambda: sum(served.engines("restarts")) == before + 1, "the restart")


def test_a_cut_piece_and_a_looping_one_are_reported_with_their_times(served):
    endless = " ".join(str(number**2) for number in range(400))
    loop = {"when": "at 400 Hz", "say": "?", "repeat": 300}
    served.script({"when": "at 300 Hz", "say": endless}, loop, PITCH)
    result = cli(served, write("a.wav", 20, 20, 20), "-f", "json", code=1)
    assert "from 0:00:00 to 0:00:20 was cut by the token limit" in result.stderr
    assert "from 0:00:20 to 0:00:41 is left out" in result.stderr
    transcript = json.loads(result.stdout)
    assert pitches(transcript["text"]) == [0, 500]
    assert transcript["missing_seconds"] == pytest.approx(20.6, abs=0.3)


def seconds_asked(served, earlier):
    heard = (entry["heard"] for entry in served.journal()[earlier:])
    return [float(found) for text in heard for found in re.findall(r"audio ([\d.]+) s", text)]


def test_a_looping_piece_is_halved_and_costs_no_restart(served):
    served.script({"when": r"audio 1\d\.\d s", "say": "la ", "repeat": 200}, PITCH)
    earlier, restarts = len(served.journal()), served.engines("restarts")
    result = cli(served, write("a.wav", 8, 8))
    assert pitches(result.stdout) == pytest.approx([300, 400], abs=2)
    assert "Warning" not in result.stderr
    assert seconds_asked(served, earlier) == pytest.approx([16.6, 8.3, 8.3], abs=0.3)
    assert served.engines("restarts") == restarts


def test_an_empty_answer_is_asked_for_again_and_then_named(served):
    empty = {"say": "", "bare": True}
    once = empty | {"when": "at 300 Hz", "once": True}
    served.script(once, empty | {"when": "at 400 Hz"}, PITCH)
    result = cli(served, write("a.wav", 20, 20, 20), code=1)
    assert pitches(result.stdout) == [300, 500]
    assert "from 0:00:20 to 0:00:41 is left out: there is sound" in result.stderr
    served.script(PITCH | {"say": r"9\1"})
    assert pitches(cli(served, "a.wav").stdout) == [300, 9400, 500]


def journal_of(name, tmp_path, **fields):
    path = journal_path(tmp_path / "kept", Recording(name).digest(), Question().prompt)
    path = path.with_suffix(".journal")  # as the first two releases named it
    path.parent.mkdir()
    path.write_text(json.dumps(fields))
    return path


def test_a_journal_of_longer_pieces_resumes_whatever_else_it_holds(served, tmp_path):
    name, earlier = write("a.wav", 27, 27, 5), len(served.journal())
    pieces = {
        "0.000-27.443": {"text": "First.", "cut": False, "speaker": 1},
        "27.443-55.047": {"text": "", "cut": False},
        "55.047-60.200": {"text": "Last.", "cut": True},
        "0.000-inf": {"text": "Damaged.", "cut": False},
    }
    journal_of(name, tmp_path, version=1, pieces=pieces, written_by="a later release")
    transcript = Client(served.url).transcribe(name, resume_folder="kept")
    assert transcript.text == "First. [simulated] 400 [simulated] 400 Last."
    assert "from 0:00:55 to 0:01:00 was cut" in transcript.warnings[0]
    assert sum(seconds_asked(served, earlier)) == pytest.approx(27.6, abs=0.15)


def test_a_newer_journal_is_neither_overwritten_nor_removed(served, tmp_path):
    name, told = write("a.wav", 1), []
    journal = journal_of(name, tmp_path, version=2, pieces=[])
    os.utime(journal, (0, 0))
    client = Client(served.url, on_wait=told.append)
    assert pitches(client.transcribe(name, resume_folder="kept").text) == [300]
    assert json.loads(journal.read_text()) == {"version": 2, "pieces": []}
    assert "newer release" in told[0]


def test_a_piece_that_keeps_crashing_fails_only_its_recording(served):
    served.script({"when": "audio 3.0 s", "then": "crash"}, PITCH)
    result = cli(served, write("a.wav", 3), write("b.wav", 1), code=1)
    assert "a.wav: The piece from 0:00:00 to 0:00:03 failed" in result.stderr
    assert pitches(result.stdout) == [300]


def test_a_full_queue_is_waited_out(tmp_path):
    with start_serve(tmp_path / "home", "--max-queue", 0) as served, served.session() as holder:
        client = Client(served.url, on_wait=lambda _: holder.close())
        assert "at 440 Hz" in client.transcribe(Audio(samples.tone(), 16_000)).text


def test_a_piece_that_kills_a_bare_engine_is_tried_again_once_it_is_back(tmp_path):
    script, port, kind = tmp_path / "script.json", free_port(), simulator_kind(tmp_path)
    script.write_text(json.dumps([{"when": "at 400 Hz", "then": "crash"}]))
    command = [*CLI, "transcribe", write(tmp_path / "a.wav", 20, 20), "--url", f"127.0.0.1:{port}"]
    rules = {"OMNI_SIMULATOR_SCRIPT": script}
    with start_bare_engine(kind, tmp_path / "first", port=port, env=rules) as first:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        first.exit_code()
    with process, start_bare_engine(kind, tmp_path / "second", port=port):
        text = process.communicate(timeout=120 * PATIENCE)[0]
    assert re.findall(r"(\d+) Hz", text) == ["300", "400"]


def test_a_missing_server_ends_the_batch_but_a_bad_file_is_named_first(tmp_path):
    names = [tmp_path / "gone.wav", write(tmp_path / "a.wav", 1), write(tmp_path / "b.wav", 1)]
    stderr = cli(Client(f"http://127.0.0.1:{free_port()}"), *names, code=1).stderr
    assert stderr.index("gone.wav does not exist") < stderr.index("Cannot connect")
    assert stderr.count("Cannot connect") == 1


def test_the_library_raises_typed_errors(served):
    with pytest.raises(MediaError, match="empty"):
        Client(served.url).transcribe(b"")
    with pytest.raises(UsageError, match="rate"):
        Client(served.url).transcribe(samples.tone())


def test_subtitles_of_late_sound_are_on_the_files_clock(served, tmp_path):
    video = samples.video_bytes(32, fps=1, sound=samples.tone(2), sound_start=30)
    (segment,) = Client(served.url).transcribe(video).segments
    assert 20 < segment.start <= 30 and segment.end == pytest.approx(32, abs=0.2)


def test_a_stopped_recording_gives_its_readable_part_and_a_warning(served):
    result = cli(served, samples.FILES / "stopped.mp3")
    assert "[simulated]" in result.stdout
    assert "stopped.mp3: The file is cut short" in result.stderr


@pytest.mark.parametrize("said", ["Hello there.", "More than the speech could hold, " * 4])
def test_subtitles_of_late_sound_start_when_it_does(served, said):
    served.script({"say": said})
    result = cli(served, samples.FILES / "late-sound.mp4", "--format", "srt")
    assert result.stdout.startswith("1\n00:00:05,")


def test_subtitles_of_a_song_leave_out_the_quiet_around_it(served):
    served.script({"say": "La la."})
    song = np.concatenate([samples.silence(4), samples.tone(3), samples.silence(5)])
    subtitles = Client(served.url).transcribe(Audio(song, 16_000)).render("srt")
    assert subtitles.startswith("1\n00:00:04,000 --> ") and " --> 00:00:07,000\n" in subtitles


def test_the_track_with_speech_is_read_and_another_can_be_chosen(served):
    film = samples.FILES / "two-tracks.mkv"
    transcript = Client(served.url).transcribe(film)
    assert transcript.segments and "only track 2 was read" in transcript.warnings[0]
    assert "No speech was found" in cli(served, film, "--track", 1).stderr
    assert Recording(Audio(film, track=1)).digest() != Recording(Audio(film, track=2)).digest()
    with pytest.raises(MediaError, match="no sound track 3"):
        Client(served.url).chat(Audio(film, track=3))

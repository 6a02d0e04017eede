"""Documents, parts of videos, and files that are given as words."""

import json
import re
from pathlib import Path

import pytest

from omni_ascend import AsyncClient, Client, Document, Image, RefusedError, UsageError, Video
from omni_ascend.cli.commands.chat import command
from tests.support import chatting, samples
from tests.support.chatting import last_prompt
from tests.support.coroutines import run
from tests.support.environment import run_cli
from tests.support.pdfs import FIGURE, SCAN, pdf, words

module_server, served = chatting.module_server, chatting.served
REPORT = pdf(words("first"), SCAN, words("third") + FIGURE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    chatting.write_media(tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("照片").write_bytes(samples.image_bytes())
    Path("report.pdf").write_bytes(REPORT)
    for name in ("a.txt", "b.md", "LICENSE", "app.ts", "broken.jpg", "minutes.docx"):
        Path(name).write_text("The wide text")


@pytest.mark.parametrize(
    ("line", "text", "files"),
    [
        ("Compare --image photo.png 照片", "Compare", "image photo.png, image 照片"),
        ("--audio voice.wav question.wav", "", "audio voice.wav, audio question.wav"),
        ("这是什么 photo.png", "这是什么", "image photo.png"),
        (
            "--audio=voice.wav clip.mp4 Why clip.mp4",
            "Why",
            "audio voice.wav, audio clip.mp4, video clip.mp4",
        ),
        (
            "--image photo.png voice.wav --video clip.mp4",
            "",
            "image photo.png, audio voice.wav, video clip.mp4",
        ),
        ("Sum report.pdf up", "Sum up", "file report.pdf"),
        ("--file a.txt b.md the LICENSE", "the LICENSE", "file a.txt, file b.md"),
        ("Fix app.ts a.txt", "Fix app.ts a.txt", ""),
        ("--system photo.png Hi -- voice.wav", "Hi voice.wav", ""),
        # Their readers refuse these by name.
        ("broken.jpg minutes.docx", "", "image broken.jpg, file minutes.docx"),
        ("--image photo.png missing.jpg", "", "image photo.png, image missing.jpg"),
    ],
)
def test_a_word_that_names_a_media_file_is_attached(folder, line, text, files):
    given = command.make_context("chat", line.split()).params
    assert (" ".join(given["words"]), ", ".join(map(" ".join, given["media"]))) == (text, files)


def test_files_reach_the_model_and_a_name_that_stays_a_word_is_told(served, folder):
    result = run_cli(
        "chat", "Is it in a.txt?", "photo.png", "report.pdf", "--pages", "2-", "--json"
    )
    assert served.journal()[-1]["heard"] == (
        'text "Is it in a.txt?", image 64x48, text "[report.pdf, page 2]", '
        'image 1163x1551 in 9 slices, text "[report.pdf, page 3]\nthird"'
    )
    assert "only the name a.txt. To send the file, use --file a.txt" in result.stderr
    assert [each["reason"] for each in json.loads(result.stdout)["warnings"]] == [
        "figures_left_out"
    ]


@pytest.mark.parametrize(
    ("arguments", "piped", "fix"),
    [
        (["--file", "a.txt", "--pages", "1"], "", "--pages has no effect without a PDF"),
        (["photo.png", "--fps", "0.5"], "", "no effect without a video"),
        (["clip.mp4", "--start", "soon"], "", "Write a time as"),
        (["Summarise"], "%PDF-1.4", "Name the file with --file"),
    ],
)
def test_what_would_be_lost_is_refused_with_the_fix(folder, arguments, piped, fix):
    result = run_cli("chat", *arguments, "--url", "http://127.0.0.1:1", input=piped)
    assert result.returncode == 2 and fix in result.stderr


def test_a_conversation_takes_a_file_and_a_part_of_a_video(served, folder):
    Path("long.mp4").write_bytes(samples.video_bytes(8))
    script = "/file a.txt\n/video long.mp4\nWhy?"
    result = run_cli("chat", "--start", "0:02", "--end", "6", "--fps", "0.5", input=script)
    assert "Attached a.txt [21 characters]" in result.stderr
    heard = served.journal()[-1]["heard"]
    assert heard.startswith('text "[a.txt]\nThe wide text", image 64x48, audio 2.0 s')
    assert (heard.count("image"), heard.count("audio 2.0 s")) == (2, 2)


@run
async def test_the_async_client_takes_a_document(served):
    await AsyncClient().chat(Document(REPORT, pages="1", name="r.pdf"), "Why?")
    assert "[r.pdf, page 1]\nfirst\nWhy?" in last_prompt(served)


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
def test_frames_stay_frames_in_a_saved_conversation(served, protocol):
    client = Client(protocol=protocol)
    first = client.conversation()
    first.chat(Video("clip.mp4"), Image(samples.image_bytes(samples.picture(900, 400))))
    first.save("saved.json")
    client.conversation(resume="saved.json").chat(Image("photo.png"))
    prompt = last_prompt(served)
    assert re.findall(r"<image_id>(\d)", prompt) == ["0", "1"]
    assert (prompt.count("<image>"), prompt.count("<slice>")) == (4, 2)


@pytest.mark.parametrize("fps", [1, 0.5])
def test_the_length_that_a_long_video_is_told_does_fit(served, fps):
    video = samples.video_bytes(300, "mov", size=(16, 16), fps=1, sound=samples.silence(300))
    with pytest.raises(RefusedError, match="lasts over 29") as raised:
        Client().chat(Video(video, fps=fps))
    seconds = int(re.search(r"About (\d+) s", raised.value.fix)[1])
    prompt = Client().conversation().preview(Video(video, end=seconds, fps=fps), "What happens?")
    assert 0.7 < prompt.tokens / prompt.context < 0.9


def test_a_part_of_a_video_is_not_taken_for_the_whole(served):
    with pytest.raises(UsageError, match="part of a video"):
        Client().transcribe(Video("clip.mp4", start=1))

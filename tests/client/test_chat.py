"""`chat` with a question or a pipe."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest
import soundfile

from omni_ascend import Audio, Client
from tests.support import chatting, samples
from tests.support.chatting import last_prompt
from tests.support.environment import CLI, run_cli

module_server, served = chatting.module_server, chatting.served


def chat(*arguments, code=0, piped=None, **options):
    if piped is not None:
        data = piped if isinstance(piped, bytes) else piped.encode()
        options |= {"input": data.decode(errors="surrogateescape"), "errors": "surrogateescape"}
    result = run_cli("chat", *arguments, **options)
    assert result.returncode == code, result.stderr
    return result


def test_mixed_media_keep_their_order(served):
    flags = ["--audio", "voice.wav", "--image=photo.png", "--audio", "question.wav"]
    chat(*flags, "Why?", "--video", "clip.mp4", "--image", "photo.png")
    heard = served.journal()[-1]["heard"].split(", ")
    kinds = [part.split()[0] for part in heard]
    assert kinds == ["text", "audio", "image", "audio", *["image", "audio"] * 2, "image"]
    assert (heard[1], heard[3]) == ("audio 3.0 s at 220 Hz", "audio 1.0 s at 440 Hz")


@pytest.mark.parametrize("flag", ["--audio", "--video"])
def test_a_sound_track_that_is_left_out_is_named_once(served, flag):
    film = samples.FILES / "two-tracks.mkv"
    assert chat(flag, film).stderr.count(f"one of the 2 sound tracks of {film}.") == 1
    assert "track" not in chat(flag, samples.FILES / "late-sound.mp4").stderr


def test_only_the_turn_that_left_a_track_out_warns_of_it(served):
    film = samples.FILES / "two-tracks.mkv"
    conversation = Client(served.url).conversation()
    (notice,) = conversation.chat(Audio(film)).warnings
    assert notice.reason == "sound_track_left_out"
    assert not conversation.chat("And then?").warnings
    assert not conversation.chat(Audio(film, track=2)).warnings


def test_media_alone_is_one_turn(served):
    assert "I received audio 1.0 s at 440 Hz." in chat("--audio", "question.wav").stdout


def test_a_plain_question_loads_no_heavy_module(served):
    run = [sys.executable, "-X", "importtime", "-m", "omni_ascend", "chat", "hi"]
    result = subprocess.run(run, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert 'text "hi"' in result.stdout
    assert {"websocket", "omni_ascend.protocol.wire"} <= imported
    assert not imported & {"numpy", "rich", "requests", "asyncio", "pydantic", "chardet"}
    assert not imported & {"http.client", "email", "tempfile", "shutil", "subprocess"}
    ours = {name.removeprefix("omni_ascend.") for name in imported}
    assert not ours & {"media", "speech", "protocol.duplex", "protocol.prompt", "protocol.plan"}
    assert not ours & {"client.chat.conversation_file", "cli.chatting.dialogue"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "gb18030"])
def test_piped_lines_are_one_prompt(served, encoding):
    result = chat(piped="第一行\r\n/etc/hosts 是什么？\r\n".encode(encoding))
    assert result.stdout.count("[simulated]") == 1
    assert "user\n第一行\n/etc/hosts 是什么？<|im_end|>" in last_prompt(served)


def test_an_argument_in_gb18030_arrives_as_text(served):
    chat(os.fsdecode("今天天气".encode("gb18030")))
    assert "user\n今天天气<|im_end|>" in last_prompt(served)


@pytest.mark.parametrize(
    ("command", "flag"),
    [("chat", "system"), ("talk", "system"), ("speak", "style"), ("transcribe", "hint")],
)
def test_a_flag_in_gb18030_is_read_as_text(command, flag):
    typed = os.fsdecode("今天天气".encode("gb18030"))
    parser = import_module(f"omni_ascend.cli.commands.{command}").command
    (option,) = (each for each in parser.params if each.name == flag)
    assert option.process_value(click.Context(parser), typed) == "今天天气"


def test_piped_text_follows_a_question_and_is_never_obeyed(served):
    chat("Summarise", "this:", piped="A page.\n/save stolen.json\n")
    assert "user\nSummarise this:\n\nA page.\n/save stolen.json<|im_end|>" in last_prompt(served)
    assert not Path("stolen.json").exists()


def test_a_pipe_with_commands_is_a_script(served):
    script = "One \\\nline\n/image photo.png\nTwo\n\n/save a.json\n/reset\n/audio question.wav\n"
    lines = chat("--json", piped=script).stdout.splitlines()
    _, second, third = (json.loads(line)["text"] for line in lines)
    assert second.endswith('image 64x48, text "Two". 1 earlier turn.')
    assert third.endswith("I received audio 1.0 s at 440 Hz.")
    chat("Three", "--resume", "a.json")
    assert "user\nOne \nline<|im_end|>" in last_prompt(served)


def test_a_script_stops_at_its_first_failure(served):
    result = chat(piped="/image missing.png\nWhat is it?\n", code=1)
    assert "missing.png does not exist" in result.stderr
    assert not result.stdout


def test_an_idle_pipe_is_not_waited_for_unless_asked(served):
    reading, writing = os.pipe()
    assert "idle" in chat("hi", stdin=reading).stderr
    with subprocess.Popen([*CLI, "chat", "hi", "-"], stdin=reading) as waiting:
        os.write(writing, b"late")
        os.close(writing)
    os.close(reading)
    assert waiting.returncode == 0
    assert "hi\n\nlate" in last_prompt(served)


def test_standard_input_can_be_the_recording(served):
    with Path("question.wav").open("rb") as recording:
        assert "440 Hz" in chat("--audio", "/dev/stdin", stdin=recording).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "nothing to ask"), ([" "], "nothing to ask"), (["a", "--voice", "x"], "Add --speak")],
)
def test_wrong_usage_is_named(arguments, words):
    assert words in chat(*arguments, code=2).stderr


def test_resume_adds_to_the_file_and_save_never_replaces_one(served):
    chat("One", "--image", "photo.png", "--system", "Be brief", "--save", "a.json")
    Path("photo.png").unlink()
    chat("Two", "--resume", "a.json")
    assert "already holds" in chat("x", "--save", "a.json", code=2).stderr
    assert "not a saved conversation" in chat("x", "--save", "clip.mp4", code=1).stderr
    assert "Cannot write" in chat("x", "--save", "no/a.json", code=1).stderr
    reply = chat("Three", "--resume", "a.json").stdout
    assert 'System prompt "Be brief". 2 earlier turns.' in reply
    assert "[image]" in last_prompt(served)


def test_show_prompt_asks_nothing(served):
    turns = len(served.journal())
    shown = chat("Why?", "--image", "photo.png", "--show-prompt").stdout
    assert "user\nWhy?\n<image_id>0</image_id><image>[image 64x48]</image><|im_end|>" in shown
    assert len(served.journal()) == turns
    chat("Why?", "--image", "photo.png")
    assert f"Context: {served.journal()[-1]['positions']} of 8192 tokens (" in shown


def test_model_text_cannot_drive_the_terminal(served):
    served.script({"say": "a\x1b]0;title\x07\x9b2J\rb\tc\nd"})
    assert chat("hi").stdout == "[simulated] a\\x1b]0;title\\x07\\x9b2Jb\tc\nd\n"
    exact = chat("hi", "--json").stdout
    assert exact.strip().isprintable()
    assert json.loads(exact)["text"] == "[simulated] a\x1b]0;title\x07\x9b2J\rb\tc\nd"


def test_a_character_that_the_locale_lacks_does_not_lose_the_reply(served):
    served.script({"say": "好😀"})
    gbk = {"env": {"PYTHONIOENCODING": "gbk"}, "encoding": "gbk"}
    assert chat("hi", **gbk).stdout == "[simulated] 好\\U0001f600\n"
    assert json.loads(chat("hi", "--json", **gbk).stdout)["text"] == "[simulated] 好😀"


def test_trimmed_history_is_warned_of(served):
    result = chat(piped=f"{'x' * 4000}\n{'y' * 4000}\n/exit")
    assert "no longer sees the first exchange" in result.stderr
    assert "xxx" not in last_prompt(served)


def test_a_cut_is_warned_of(served):
    assert "reply was cut by --max-tokens 5" in chat("hi", "--max-tokens", 5).stderr
    assert "speech were cut" in chat("hi", "--max-tokens", 5, "--speak", "a.wav").stderr


def test_a_voice_reaches_the_model_and_promises_no_timbre(served):
    result = chat("hi", "--speak", "a.flac", "--voice", "voice.wav")
    assert "keeps its own timbre" in result.stderr
    assert [round(s["hertz"]) for s in served.journal()[-1]["context"] if "hertz" in s] == [220]
    assert soundfile.info("a.flac").duration > 1


def test_speech_in_a_conversation_is_numbered(served):
    Path("r-1.wav").write_text("mine")
    chat("--speak", "r.wav", piped="One\nTwo\n/exit\nThree\n")
    assert sorted(map(str, Path().glob("r*"))) == ["r-1.wav", "r-2.wav", "r-3.wav"]
    assert Path("r-1.wav").read_text() == "mine"


def test_failed_speech_leaves_no_file(served):
    before = set(Path().iterdir())
    served.script({"then": "crash-after-text"})
    chat("hi", "--speak", "a.wav", "--save", "a.json", code=1)
    assert set(Path().iterdir()) == before

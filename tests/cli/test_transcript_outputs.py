"""Outputs and conversions, which need no server."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from omni_ascend import MediaError, OmniError, Segment, Transcript, UsageError
from omni_ascend.cli.commands.transcribe import command

SAVED = Transcript(
    (Segment(0, 2, "大家好。", "张三"), Segment(2, 9, "Hello.", "B")), 9, speech=((0.5, 2), (6, 8))
)
TEXT = "张三: 大家好。\nB: Hello.\n"


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SAVED.save("a.json")


def transcribe(words):
    return CliRunner().invoke(command, words.split(), catch_exceptions=False)


def written():
    return {str(path): path.read_text() for path in Path().rglob("*.*") if path != Path("a.json")}


@pytest.mark.parametrize(
    ("words", "formats"),
    [
        ("-o b.srt -o b.TXT -o b.srt", {"b.srt": "srt", "b.TXT": "text"}),
        ("-o b.md", {"b.md": "text"}),
        ("-o b.srt -f vtt", {"b.srt": "vtt"}),
        ("-o b.srt -o b.sub -f vtt", {"b.srt": "srt", "b.sub": "vtt"}),
        (
            "-o all/ -f srt -f text -o b.vtt",
            {"all/a.srt": "srt", "all/a.txt": "text", "b.vtt": "vtt"},
        ),
    ],
)
def test_each_output_gets_its_format(words, formats):
    assert transcribe(f"a.json {words}").exit_code == 0
    assert written() == {name: SAVED.render(format) for name, format in formats.items()}


def test_subtitles_from_a_saved_transcript_keep_the_times_of_its_speech():
    assert "00:00:06,000 --> 00:00:08,000\nB: Hello." in transcribe("a.json -f srt").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.wav -o a.docx", r"cannot be written as \.docx"),
        ("a.json -o new/ -o b.srt -o b.pdf", r"cannot be written as \.pdf"),
        ("a.json -o b.srt -o ./b.srt", "would overwrite"),
        ("a.json -o b.srt -o a.json", "would overwrite"),
        ("a.json -f srt -f vtt", "No output takes --format vtt"),
        ("a.json -o b.srt -o b.txt -f json", "No output takes --format json"),
        ("a.json --speakers 2", "--speakers cannot change a saved transcript"),
        ("a.json --translate", "--translate cannot change a saved transcript"),
    ],
)
def test_what_would_be_lost_is_refused_before_any_work(words, message):
    with pytest.raises(UsageError, match=message):
        transcribe(words)
    assert list(Path().iterdir()) == [Path("a.json")]


@pytest.mark.parametrize("words", ["--speakers 0", "--speakers b.wav", "--known-speaker b.wav"])
def test_a_wrong_value_names_its_flag(words):
    result = transcribe(f"a.wav {words}")
    assert result.exit_code == 2 and words.split()[0] in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_transcript_opens_as_an_editor_saved_it(encoding):
    Path("b.JSON").write_text(SAVED.render("json"), encoding, newline="\r\n")
    assert transcribe("b.JSON").stdout == TEXT


def segment(**fields):
    return json.dumps({"segments": [{"start": 1, "end": 2, "text": "a"} | fields]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "Expecting"),
        ("[" * 100_000, "recursion"),
        ("[]", "must be a JSON object"),
        ('{"text": "a"}', "segments` is missing"),
        (segment(end=0), r"segments\[0\]` ends before it starts"),
        (segment(end=float("nan")), r"segments\[0\]\.end"),
        (segment(text="\ud83d"), "surrogate"),
        (segment(speaker=1), "speaker` must be text"),
    ],
    ids=range(8),
)
def test_other_json_is_refused_with_its_fault(content, message):
    Path("b.json").write_text(content)
    with pytest.raises(MediaError, match=rf"b\.json is not a saved transcript: .*{message}"):
        Transcript.load("b.json")


def test_converting_an_incomplete_transcript_warns_again_but_succeeds():
    Transcript(SAVED.segments, 29, ("A song is left out.",), missing_seconds=20).save("b.json")
    result = transcribe("b.json")
    assert (result.exit_code, result.stdout) == (0, TEXT) and "A song" in result.stderr


def test_a_bad_transcript_does_not_stop_the_others():
    Path("b.json").write_text('{"version": 2}')
    with pytest.raises(OmniError, match=r"1 of 2 recordings failed: b\.json"):
        transcribe("b.json a.json -o out/")
    assert Path("out/a.txt").read_text() == TEXT
    with pytest.raises(OmniError, match="has format 2"):
        Transcript.load("b.json")


def test_a_program_that_saves_under_another_ending_still_gets_text_but_is_warned():
    with pytest.warns(UserWarning, match=r"b\.docx gets plain text"):
        SAVED.save("b.docx")
    assert written() == {"b.docx": TEXT}

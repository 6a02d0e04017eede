from contextlib import closing

import pytest

from omni_ascend.cli import progress


@pytest.fixture
def every_step_shown(monkeypatch):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0)


def test_a_pipe_gets_only_the_first_step_of_a_short_stage(capsys):
    with closing(progress.ProgressDisplay()) as display:
        display.progress("Compiling", 1, 4)
        display.progress("Compiling", 2, 4)
    assert capsys.readouterr().err == "Compiling [1/4]\n"


def test_a_pipe_gets_plain_lines_for_each_stage(every_step_shown, capsys):
    with closing(progress.ProgressDisplay()) as display:
        display.progress("Fetching", 1, 2)
        display.progress("Compiling", 1, 4)
    lines = capsys.readouterr().err.splitlines()
    assert lines[1::2] == ["Fetching: 50%, 1/2", "Compiling: 25%, 1/4"]


def test_a_download_counts_all_files_and_a_fresh_start(every_step_shown, capsys):
    with closing(progress.DownloadDisplay()) as display:
        display.begin("Downloading", {"a": 3000, "b": 1000}, {"a": 2000})
        display.update("b", 1000)
        display.update("a", 0)
    opening, first, second = capsys.readouterr().err.splitlines()
    assert opening == "Downloading 2 files (4.0 kB, 2.0 kB already here)"
    assert first.startswith("Downloading: 75%, 3.0/4.0 kB")
    assert second.startswith("Downloading: 25%, 1.0/4.0 kB")


def test_a_message_that_differs_only_in_numbers_is_told_once(capsys):
    display = progress.ProgressDisplay()
    for message in ("Place 2 in the queue.", "Place 1 in the queue.", "Loading."):
        display.note_once(message)
    assert capsys.readouterr().err == "Place 2 in the queue.\nLoading.\n"

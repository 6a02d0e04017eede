"""Transcribe recordings and open saved transcripts, and hand each result to the outputs."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from click import format_filename as shown

from omni_ascend.cli.output import clock, note, show_error, warn
from omni_ascend.cli.progress import ProgressDisplay
from omni_ascend.cli.transcript_outputs import Outputs
from omni_ascend.client.api import Client
from omni_ascend.client.chat.inputs import Audio
from omni_ascend.client.jobs.transcript import Transcript
from omni_ascend.errors import OmniError
from omni_ascend.media.audio import audio_seconds
from omni_ascend.phrases import phrase

_Results = Generator[Transcript | OmniError, None, None]


def is_saved_transcript(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def transcribe_files(
    connect: Callable[[], Client],
    outputs: Outputs,
    display: ProgressDisplay,
    track: int | None,
    **options: Any,
) -> list[Path]:
    """Returns the recordings that failed, in whole or in part."""
    recordings, failed, all_saved = outputs.recordings, [], True
    stages = _Stages(display, recordings)

    def transcribed() -> _Results:
        if sounds := [
            Audio(one, track=track) for one in recordings if not is_saved_transcript(one)
        ]:
            yield from connect().transcribe_each(
                sounds,
                on_listening=lambda seconds: stages.advance_to(seconds, listening=True),
                on_segment=lambda segment: stages.advance_to(segment.end, listening=False),
                **options,
            )

    with closing(transcribed()) as results:
        for index, recording in enumerate(recordings):
            if is_saved_transcript(recording):
                result = _opened(recording)
            else:
                stages.begin(index)
                result = next(results)
            with display.paused():
                if isinstance(result, OmniError):
                    _report(recording, result)
                elif not _save(result, index, outputs):
                    all_saved = False
                elif is_saved_transcript(recording) or not result.missing_seconds:
                    continue
                failed.append(recording)
        if outputs.are_subtitles and len(failed) < len(recordings):
            note("The subtitles' times are estimates: the model gives none.")
        if all_saved:
            next(results, None)  # reaching the end removes the journals
    return failed


class _Stages:
    """A recording's bar. With speakers, it runs through the recording twice."""

    def __init__(self, display: ProgressDisplay, recordings: Sequence[Path]) -> None:
        self._display = display
        self._recordings = recordings

    def begin(self, index: int) -> None:
        recording, count = self._recordings[index], len(self._recordings)
        self._name = (f"[{index + 1}/{count}] " if count > 1 else "") + shown(recording.name)
        self._seconds = audio_seconds(recording)
        self._start(listening=False)

    def advance_to(self, seconds: float, *, listening: bool) -> None:
        if listening != self._listening:
            self._start(listening=listening)
        done = clock(seconds)
        if self._seconds:
            done = phrase("{done} of {seconds}", done=done, seconds=clock(self._seconds))
        self._display.advance_to(seconds, done)

    def _start(self, *, listening: bool) -> None:
        self._listening = listening
        stage = phrase("Who speaks in {name}", name=self._name) if listening else self._name
        self._display.start(stage, self._seconds)


def _opened(path: Path) -> Transcript | OmniError:
    try:
        return Transcript.load(path)
    except OmniError as error:
        return error


def _save(transcript: Transcript, index: int, outputs: Outputs) -> bool:
    recording = outputs.recordings[index]
    try:
        outputs.write(index, transcript)
    except BrokenPipeError:
        raise
    except (OmniError, OSError) as error:
        _report(recording, error)
        return False
    for warning in transcript.warnings:
        warn(phrase("{recording}: {warning}", recording=shown(recording), warning=warning))
    if not transcript.segments and not transcript.missing_seconds:
        warn(
            phrase(
                "{recording}: No speech was found; it may be silent.", recording=shown(recording)
            )
        )
    return True


def _report(recording: Path, error: Exception) -> None:
    message = str(error)
    if str(recording) not in message:
        message = phrase("{recording}: {error}", recording=recording, error=error)
    show_error(message if shown(message) == message else shown(message))  # a phrase stays one

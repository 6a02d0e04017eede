"""Run a batch of recordings, and put each transcript where the user asked."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from click import format_filename as shown

from omni_ascend.cli.destinations import check_destination, names_in_folder
from omni_ascend.cli.output import clock, note, show_error, warn
from omni_ascend.cli.progress import ProgressDisplay
from omni_ascend.client.api import Client
from omni_ascend.client.chat.inputs import Audio
from omni_ascend.client.jobs.transcript import EXTENSIONS, Transcript, format_of
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.media.audio import audio_seconds
from omni_ascend.phrases import phrase
from omni_ascend.speech.subtitles import Segment
from omni_ascend.support import files


class Outputs:
    """One file for one recording, a folder for any number, or else stdout."""

    def __init__(self, recordings: Sequence[Path], output: str | None, format: str | None) -> None:
        self.recordings = recordings
        self._several = len(recordings) > 1
        self._paths: list[Path] = []
        self._format = format or "text"
        if output and output != "-":
            self._choose_paths(output, format)
        elif self._several and format in ("srt", "vtt"):
            raise UsageError(
                "The subtitles of several recordings need a file each.", "Add --output FOLDER."
            )
        self.are_subtitles = self._format in ("srt", "vtt")

    def write(self, index: int, transcript: Transcript) -> None:
        name, text = shown(self.recordings[index]), transcript.render(self._format)
        if self._paths:
            files.write_text(self._paths[index], text)
            note(phrase("Saved {paths}.", paths=shown(self._paths[index])))
        elif not self._several:
            click.echo(text, nl=False)
        elif self._format == "json":
            click.echo(json.dumps({"file": name, **transcript.as_dict()}, ensure_ascii=False))
        else:
            click.echo(f"==> {name} <==\n{text}")

    def _choose_paths(self, output: str, format: str | None) -> None:
        path = Path(output)
        if output.endswith(os.sep) or path.is_dir() or not (path.suffix or path.exists()):
            try:
                path.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise OmniError(
                    phrase(
                        "Cannot create the folder {path}: {strerror}.",
                        path=path,
                        strerror=error.strerror,
                    )
                ) from error
            self._paths = names_in_folder(path, self.recordings, EXTENSIONS[self._format])
            check_destination(self._paths[0], [])
        elif self._several:
            raise UsageError(
                phrase("{path} is one file, but there are several recordings.", path=path),
                "Give --output a folder, ending in /.",
            )
        else:
            check_destination(path, self.recordings)
            self._paths, self._format = [path], format or format_of(path)


def transcribe_files(
    client: Client, outputs: Outputs, display: ProgressDisplay, track: int | None, **options: Any
) -> list[Path]:
    """Returns the recordings that failed, in whole or in part."""
    recordings, failed, all_saved = outputs.recordings, [], True

    def show_progress(segment: Segment) -> None:
        done = clock(segment.end)
        display.advance_to(
            segment.end,
            phrase("{done} of {seconds}", done=done, seconds=clock(seconds)) if seconds else done,
        )

    sounds = [Audio(recording, track=track) for recording in recordings]
    results = client.transcribe_each(sounds, on_segment=show_progress, **options)
    with closing(results):
        for index, recording in enumerate(recordings):
            place = f"[{index + 1}/{len(recordings)}] " if len(recordings) > 1 else ""
            seconds = audio_seconds(recording)
            display.start(place + shown(recording.name), seconds)
            result = next(results)
            with display.paused():
                if isinstance(result, OmniError):
                    _report(recording, result)
                elif not _save(result, index, outputs):
                    all_saved = False
                elif not result.missing_seconds:
                    continue
                failed.append(recording)
        if outputs.are_subtitles and len(failed) < len(recordings):
            note("The subtitles' times are estimates: the model gives none.")
        if all_saved:
            next(results, None)  # reaching the end removes the journals
    return failed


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

"""Run a batch of recordings, and put each transcript where the user asked."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import click

from omni_ascend.cli.destinations import check_destination, names_in_folder
from omni_ascend.cli.progress import JobDisplay, clock, shown
from omni_ascend.cli.output import note, warn
from omni_ascend.client.jobs.transcript import EXTENSIONS, Transcript, format_of
from omni_ascend.client.jobs.transcription import Batch, Finished, Resumed
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.media.audio import audio_seconds
from omni_ascend.speech.transcription import Heard
from omni_ascend.support import files


class Outputs:
    """One file for one recording, a folder for any number, or else stdout."""

    def __init__(self, recordings: Sequence[Path], output: str | None, format: str | None) -> None:
        self._recordings = recordings
        self._several = len(recordings) > 1
        self._paths: list[Path] = []
        self._format = format or "text"
        if output and output != "-":
            self._choose_paths(output, format)
        elif self._several and format in ("srt", "vtt"):
            raise UsageError(
                "The subtitles of several recordings need a file each.", "Add --output FOLDER."
            )

    def write(self, index: int, transcript: Transcript) -> None:
        name, text = shown(self._recordings[index]), transcript.render(self._format)
        if self._paths:
            files.write_text(self._paths[index], text)
            note(f"Saved {shown(self._paths[index])}.")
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
                raise OmniError(f"Cannot create the folder {path}: {error.strerror}.") from error
            self._paths = names_in_folder(path, self._recordings, EXTENSIONS[self._format])
            check_destination(self._paths[0], [])
        elif self._several:
            raise UsageError(
                f"{path} is one file, but there are several recordings.",
                "Give --output a folder, ending in /.",
            )
        else:
            check_destination(path, self._recordings)
            self._paths, self._format = [path], format or format_of(path)


def run_batch(
    batch: Batch, recordings: Sequence[Path], outputs: Outputs, display: JobDisplay
) -> list[Path]:
    """The recordings that failed, in whole or in part."""
    failed, journals = [], []
    with closing(batch.run(recordings)) as events:
        for index, recording in enumerate(recordings):
            place = f"[{index + 1}/{len(recordings)}] " * (len(recordings) > 1)
            outcome = _follow(events, recording, place, display)
            with display.aside():
                if isinstance(outcome, Finished) and _deliver(outcome, index, recording, outputs):
                    journals.append(outcome.journal)
                    continue
                if isinstance(outcome, OmniError):
                    _report(recording, outcome)
                failed.append(recording)
    # Only now, so that a batch that is run again also skips the files that it had finished.
    for journal in journals:
        journal.discard()
    return failed


def _follow(
    events: Iterator[Heard | Finished | OmniError], recording: Path, place: str, display: JobDisplay
) -> Finished | OmniError:
    total = audio_seconds(recording)
    display.begin(place + shown(recording.name), total)
    while isinstance(event := next(events), Heard):
        if isinstance(event, Resumed):
            display.tell_once("Resuming: the pieces that an earlier run finished are kept.")
        done = event.segment.end
        display.update(done, f"{clock(done)} of {clock(total)}" if total else clock(done))
    return event


def _deliver(finished: Finished, index: int, recording: Path, outputs: Outputs) -> bool:
    transcript = finished.transcript
    try:
        outputs.write(index, transcript)
    except BrokenPipeError:
        raise
    except (OmniError, OSError) as error:
        _report(recording, error)
        return False
    for warning in transcript.warnings:
        warn(f"{shown(recording)}: {warning}")
    if not transcript.segments and not transcript.warnings:
        warn(f"{shown(recording)}: No speech was found; it may be silent.")
    return not transcript.missing_seconds


def _report(recording: Path, error: Exception) -> None:
    name = "" if str(recording) in str(error) else f"{recording}: "
    note(shown(f"Error: {name}{error}"))

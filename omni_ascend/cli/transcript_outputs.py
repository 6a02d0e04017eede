"""Where `transcribe` puts each transcript, and in which formats. All is checked before the work."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import click
from click import format_filename as shown

from omni_ascend.cli.destinations import check_destination, names_in_folder
from omni_ascend.cli.output import note
from omni_ascend.client.jobs.transcript import EXTENSIONS, Transcript, format_of
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support import files


class Outputs:
    """Files for one recording, folders for any number, and stdout."""

    def __init__(
        self, recordings: Sequence[Path], outputs: Sequence[str], formats: Sequence[str]
    ) -> None:
        self.recordings = recordings
        self._several = len(recordings) > 1
        self._given_formats = list(dict.fromkeys(formats))
        self._formats = self._given_formats or ["text"]
        # For each recording, the format of each file.
        self._files: list[dict[Path, str]] = [{} for _ in recordings]
        self._printed: str | None = None
        outputs = list(dict.fromkeys(outputs)) or ["-"]
        folders = [output for output in outputs if output not in ("", "-") and _is_folder(output)]
        for output in outputs:
            if output in ("", "-"):
                self._add_stdout()
            elif output not in folders:
                self._add_file(Path(output), alone=len(outputs) == 1)
        for folder in folders:  # last, so that a refusal leaves none behind
            self._add_folder(Path(folder))
        used = {self._printed, *self._files[0].values()}
        if unused := [format for format in self._given_formats if format not in used]:
            raise UsageError(
                phrase("No output takes --format {format}.", format=unused[0]),
                "Add an --output with its ending, or give --output a folder, ending in /.",
            )
        self.are_subtitles = bool(used & {"srt", "vtt"})

    def write(self, index: int, transcript: Transcript) -> None:
        for path, format in self._files[index].items():
            files.write_text(path, transcript.render(format))
            note(phrase("Saved {paths}.", paths=shown(path)))
        if not self._printed:
            return
        name = shown(self.recordings[index])
        if not self._several:
            click.echo(transcript.render(self._printed), nl=False)
        elif self._printed == "json":
            click.echo(json.dumps({"file": name, **transcript.as_dict()}, ensure_ascii=False))
        else:
            click.echo(f"==> {name} <==\n{transcript.render(self._printed)}")

    def _add_stdout(self) -> None:
        self._printed = self._formats[0]
        if self._several and self._printed in ("srt", "vtt"):
            raise UsageError(
                "The subtitles of several recordings need a file each.", "Add --output FOLDER."
            )

    def _add_file(self, path: Path, *, alone: bool) -> None:
        """--format overrules the ending of an only output. Among several, each ending decides."""
        if self._several:
            raise UsageError(
                phrase("{path} is one file, but there are several recordings.", path=path),
                "Give --output a folder, ending in /.",
            )
        check_destination(path, [*self.recordings, *self._files[0]])
        given = next(iter(self._given_formats), None)
        format = (given or format_of(path)) if alone else (format_of(path) or given)
        if not format:
            raise UsageError(
                phrase("A transcript cannot be written as {ending}.", ending=path.suffix),
                phrase(
                    "End the name in one of {endings}, or say what it gets with --format.",
                    endings=", ".join(EXTENSIONS.values()),
                ),
            )
        self._files[0][path] = format

    def _add_folder(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OmniError(
                phrase(
                    "Cannot create the folder {path}: {strerror}.",
                    path=folder,
                    strerror=error.strerror,
                )
            ) from error
        for format in self._formats:
            paths = names_in_folder(folder, self.recordings, EXTENSIONS[format])
            check_destination(paths[0], self._files[0])
            for own, path in zip(self._files, paths, strict=True):
                own[path] = format


def _is_folder(output: str) -> bool:
    path = Path(output)
    return output.endswith(os.sep) or path.is_dir() or not (path.suffix or path.exists())

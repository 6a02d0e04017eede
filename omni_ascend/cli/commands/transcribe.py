import os
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import server_options, setting_options, typed_text
from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings, load_settings

_FOR_RECORDINGS = ("speakers", "known_speakers", "language", "translate", "hint", "track")


def _check_language(_: click.Context, __: click.Parameter, language: str | None) -> str | None:
    from omni_ascend.speech.prompts import language_code

    try:
        return language and (language_code(language) or "auto")
    except RefusedError as error:
        raise click.BadParameter(str(error)) from error


def _check_speakers(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None:
        return None
    from omni_ascend.speech.speaker_turns import count_of

    try:
        return count_of(text) or "auto"
    except RefusedError as error:
        raise click.BadParameter(str(error)) from error


def _read_known_speakers(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Path]:
    if not pairs:
        return {}
    from omni_ascend.speech.speaker_turns import check_names

    names, _, files = zip(*(pair.partition("=") for pair in pairs), strict=True)
    if not all(files):
        raise click.BadParameter("Write it as NAME=FILE, such as Anna=anna.wav.")
    try:
        checked = check_names([typed_text(context, option, name) or "" for name in names])
    except RefusedError as error:
        raise click.BadParameter(str(error)) from error
    # No shell expands a ~ in the middle of a word.
    return {name: Path(os.path.expanduser(file)) for name, file in zip(checked, files, strict=True)}  # noqa: PTH111


@click.command("transcribe", short_help="Write down recordings of any length.")
@click.argument("recordings", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    multiple=True,
    help="A file, or a folder that gets one for each recording. Repeatable. [default: stdout]",
)
@click.option(
    "-f",
    "--format",
    type=click.Choice(["text", "json", "srt", "vtt"], case_sensitive=False),
    multiple=True,
    help="Repeatable, for a folder. [default: by the extension of --output, else text]",
)
@click.option(
    "--speakers",
    metavar="N|auto",
    callback=_check_speakers,
    help="Say who spoke: the number of people, or auto. Needs the extra `speakers`.",
)
@click.option(
    "--known-speaker",
    "known_speakers",
    metavar="NAME=FILE",
    multiple=True,
    callback=_read_known_speakers,
    help="Use this name for the voice in FILE, 2 to 10 s of speech. Repeatable.",
)
@click.option(
    "-l",
    "--language",
    callback=_check_language,
    help="What is spoken, such as zh, zh-TW, en or auto [default: as the server says].",
)
@click.option("--translate", is_flag=True, help="Write English, whatever is spoken.")
@click.option(
    "--hint",
    default="",
    callback=typed_text,
    help="Names and terms that the recordings may contain.",
)
@click.option(
    "--track",
    type=click.IntRange(1),
    help="Sound track to read, from 1. [default: a player's choice, unless it is silent]",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    help="Pieces in progress at once. [default: one for each engine]",
)
@click.option("--no-resume", is_flag=True, help="Neither use nor leave a journal of the pieces.")
@setting_options("speaker_models", "hub", "endpoint")
@server_options
def command(
    recordings: tuple[Path, ...],
    output: tuple[str, ...],
    format: tuple[str, ...],
    no_resume: bool,
    hub: str | None,
    endpoint: str | None,
    url: str | None,
    api_key: str | None,
    **options: Any,
) -> None:
    """Write down recordings or videos of any length, as text or subtitles.

    If a run is interrupted, the same command goes on from where it stopped.
    A FILE that is a saved JSON transcript is converted, without a server.
    """
    from omni_ascend.cli.progress import job_display
    from omni_ascend.cli.transcribing import is_saved_transcript, transcribe_files
    from omni_ascend.cli.transcript_outputs import Outputs
    from omni_ascend.client.api import Client

    if any(map(is_saved_transcript, recordings)):
        _refuse_flags_for_recordings(options)
    settings = load_settings(
        {"hub": hub, "endpoint": endpoint, "speaker_models": options["speaker_models"]}
    )
    outputs = Outputs(recordings, output, format)
    if options["speakers"] or options["known_speakers"]:
        _download_speaker_models(settings)
    folder = None if no_resume else settings.home / "transcribe"
    with job_display(resumable=not no_resume) as display:
        connect = partial(Client, url, api_key=api_key, on_wait=display.note_once)
        failed = transcribe_files(connect, outputs, display, resume_folder=folder, **options)
    if failed and len(recordings) > 1:
        names = ", ".join(click.format_filename(path) for path in failed)
        raise OmniError(
            phrase(
                "{count} of {total} recordings failed: {names}.",
                count=len(failed),
                total=len(recordings),
                names=names,
            )
        )
    if failed:
        raise click.exceptions.Exit(1)


def _refuse_flags_for_recordings(options: dict[str, Any]) -> None:
    for option in click.get_current_context().command.params:
        if option.name in _FOR_RECORDINGS and options[option.name]:
            raise UsageError(
                phrase("{flag} cannot change a saved transcript.", flag=option.opts[-1]),
                "Leave it out, or give the recording.",
            )


def _download_speaker_models(settings: Settings) -> None:
    """The client would do so itself, but without a bar, and without --hub."""
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.speakers.models import fetch_unless_given

    with closing(DownloadDisplay()) as progress:
        fetch_unless_given(settings, progress)

from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import server_options, typed_text
from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.phrases import phrase


def _check_language(_: click.Context, __: click.Parameter, language: str | None) -> str | None:
    from omni_ascend.speech.prompts import language_code

    try:
        return language_code(language)
    except RefusedError as error:
        raise click.BadParameter(str(error)) from error


@click.command("transcribe", short_help="Write down recordings of any length.")
@click.argument("recordings", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file, or a folder that gets one file for each recording. [default: stdout]",
)
@click.option(
    "-f",
    "--format",
    type=click.Choice(["text", "json", "srt", "vtt"], case_sensitive=False),
    help="[default: by the extension of --output, else text]",
)
@click.option(
    "-l",
    "--language",
    callback=_check_language,
    help="What is spoken, such as zh, zh-TW, en or French. It picks the prompt.",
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
@server_options
def command(
    recordings: tuple[Path, ...],
    output: str | None,
    format: str | None,
    no_resume: bool,
    url: str | None,
    api_key: str | None,
    **options: Any,
) -> None:
    """Write down recordings or videos of any length, as text or subtitles.

    If a run is interrupted, the same command goes on from where it stopped.
    """
    from omni_ascend.cli.progress import job_display
    from omni_ascend.cli.transcribing import Outputs, transcribe_files
    from omni_ascend.client.api import Client
    from omni_ascend.settings import load_settings

    outputs = Outputs(recordings, output, format)
    folder = None if no_resume else load_settings().home / "transcribe"
    with job_display(resumable=not no_resume) as display:
        client = Client(url, api_key=api_key, on_wait=display.note_once)
        failed = transcribe_files(client, outputs, display, resume_folder=folder, **options)
    if failed and len(recordings) > 1:
        names = ", ".join(click.format_filename(path) for path in failed)
        raise OmniError(
            phrase(
                "{count} of {count2} recordings failed: {names}.",
                count=len(failed),
                count2=len(recordings),
                names=names,
            )
        )
    if failed:
        raise click.exceptions.Exit(1)

from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.job_options import make_server, server_options
from omni_ascend.cli.output import note
from omni_ascend.errors import OmniError, RefusedError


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
    help="What is spoken, such as zh, en or French. It picks the prompt.",
)
@click.option("--translate", is_flag=True, help="Write English, whatever is spoken.")
@click.option("--hint", default="", help="Names and terms that the recordings may contain.")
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
    language: str | None,
    translate: bool,
    hint: str,
    jobs: int | None,
    no_resume: bool,
    **connection: Any,
) -> None:
    """Write down recordings or videos of any length, as text or subtitles.

    If a run is interrupted, the same command goes on from where it stopped.
    """
    from omni_ascend.cli.progress import JobDisplay
    from omni_ascend.cli.transcribing import Outputs, run_batch
    from omni_ascend.client.jobs.transcription import Batch, TranscribeOptions
    from omni_ascend.settings import load_settings
    from omni_ascend.speech.transcription import Question

    outputs = Outputs(recordings, output, format)
    folder = None if no_resume else load_settings(connection).home / "transcribe"
    try:
        with JobDisplay() as display:
            server = make_server(connection, display.tell_once)
            batch = Batch(
                server, TranscribeOptions(Question(language, translate, hint), jobs, folder)
            )
            failed = run_batch(batch, recordings, outputs, display)
    except KeyboardInterrupt:
        note("Interrupted." + " Run the same command again to go on from here." * bool(folder))
        raise
    if failed and len(recordings) > 1:
        names = ", ".join(click.format_filename(path) for path in failed)
        raise OmniError(f"{len(failed)} of {len(recordings)} recordings failed: {names}.")
    if failed:
        raise click.exceptions.Exit(1)

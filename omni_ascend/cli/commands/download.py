from contextlib import closing
from typing import Any

import click

from omni_ascend.cli.columns import padded
from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import counted, say
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings import Settings, load_settings
from omni_ascend.translation import translate


@click.command("download")
@setting_options("variant", "hub", "endpoint", "lock", model_dir="--dir", download_jobs="--jobs")
@click.option("--no-speech", is_flag=True, help="Leave out the files for spoken replies.")
@click.option("--speakers", is_flag=True, help="Only the two small models that tell who spoke.")
@click.option("--verify", is_flag=True, help="Hash every file again; fetch nothing.")
@click.option("--dry-run", is_flag=True, help="List the files; fetch nothing.")
def command(no_speech: bool, speakers: bool, verify: bool, dry_run: bool, **flags: Any) -> None:
    """Fetch and verify the model's weights.

    Run it again to resume. Files that are already right are kept.
    """
    if verify and dry_run:
        raise UsageError("--verify and --dry-run cannot be combined.", "Give one of them.")
    if speakers:
        if verify or dry_run or no_speech or flags["variant"] or flags["lock"]:
            raise UsageError("--speakers goes only with --dir, --hub, --endpoint and --jobs.")
        _download_speaker_models(load_settings(flags | {"speaker_models": flags["model_dir"]}))
        return
    action = _verify if verify else _list_files if dry_run else run_download
    action(load_settings(flags), speech=not no_speech)


def _download_speaker_models(settings: Settings) -> None:
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.speakers.models import fetch, folder_of

    with closing(DownloadDisplay()) as progress:
        fetch(settings, progress)
    say(phrase("The models that tell who spoke are ready in {folder}.", folder=folder_of(settings)))


def run_download(settings: Settings, *, speech: bool = True) -> None:
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.models.download.run import download
    from omni_ascend.models.lockfile import load_lock

    lock = load_lock(settings.lock)
    files = lock.select(settings.variant, speech=speech)
    with closing(DownloadDisplay()) as progress:
        fetched = download(settings.models, files, lock, settings, progress)
    news = phrase("{count} fetched", count=len(fetched)) if fetched else "up to date"
    say(
        phrase(
            "{variant}: {count} ready in {models} ({news}).",
            variant=files[0].variant,
            count=counted(len(files), "file"),
            models=settings.models,
            news=news,
        )
    )


def _verify(settings: Settings, *, speech: bool) -> None:
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.models.download.run import find_faults
    from omni_ascend.models.lockfile import load_lock

    files = load_lock(settings.lock).select(settings.variant, speech=speech)
    with closing(DownloadDisplay()) as progress:
        faults = find_faults(settings.models, files, progress, reread=True)
    if faults:
        lines = [f"{file.path} {fault}." for file, fault in faults.items()]
        raise OmniError(
            joined(
                "\n  ",
                [phrase("{models} does not match the lock:", models=settings.models), *lines],
            ),
            "Copy these files again, or run the same command without --verify to fetch them.",
        )
    say(
        phrase(
            "{variant}: {count} verified in {models}.",
            variant=files[0].variant,
            count=counted(len(files), "file"),
            models=settings.models,
        )
    )


def _list_files(settings: Settings, *, speech: bool) -> None:
    from omni_ascend.models.download.progress import format_size
    from omni_ascend.models.download.run import size_fault
    from omni_ascend.models.lockfile import load_lock

    files = load_lock(settings.lock).select(settings.variant, speech=speech)
    wanted = [file for file in files if size_fault(settings.models, file)]
    for file in files:
        state = "fetch" if file in wanted else "present"
        click.echo(f"{padded(translate(state), 8)}{format_size(file.size):>9}  {file.path}")
    say(
        phrase(
            "{files}, {total_size}; {wanted_size} to fetch from {hub} into {models}",
            files=counted(len(files), "file"),
            total_size=format_size(sum(file.size for file in files)),
            wanted_size=format_size(sum(file.size for file in wanted)),
            hub=settings.hub,
            models=settings.models,
        )
    )

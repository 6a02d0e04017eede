from typing import Any

import click

from omni_ascend.cli.options import setting_options
from omni_ascend.cli.output import note
from omni_ascend.cli.serving import run_serve, serve_options
from omni_ascend.settings import Settings, load_settings


@click.command("up")
@click.option("--no-speech", is_flag=True, help="Do not download the files that speech needs.")
@setting_options(
    "hub", "endpoint", "download_jobs", "preset", "source", "ref", "mirror", "build_jobs"
)
@serve_options
def command(no_speech: bool, detach: bool, engine_flags: tuple[str, ...], **flags: Any) -> None:
    """Check the host, download, build and serve, skipping what is done."""
    from omni_ascend.cli.commands.build import run_build
    from omni_ascend.cli.commands.download import run_download
    from omni_ascend.serve_record import running_serve
    from omni_ascend.service.running import check_settings

    settings = load_settings(flags)
    check_settings(settings, engine_flags)
    if running := running_serve(settings.home):
        note(f"Already serving at {running.url} (pid {running.pid}).")
        return
    if not _has_own_weights(settings, speech=not no_speech):
        run_download(settings, speech=not no_speech)
    if _needs_build(settings):
        run_build(settings)
    run_serve(settings, engine_flags, simulate=False, detach=detach)


def _has_own_weights(settings: Settings, *, speech: bool) -> bool:
    """A whole folder that the user names need not match the lock, and is not replaced."""
    from omni_ascend.errors import OmniError
    from omni_ascend.models.folder import inspect_folder
    from omni_ascend.models.lockfile import load_lock

    if not settings.model_dir or settings.lock:
        return False
    try:
        models = inspect_folder(settings.model_dir, load_lock(None), settings.variant)
    except OmniError:
        return False
    return models.vision and (models.speech or not speech)


def _needs_build(settings: Settings) -> bool:
    from omni_ascend.toolchain.record import current_build

    if settings.engine:
        return False
    build = current_build(settings.home)
    if not build or settings.source or settings.ref:
        return True
    return settings.preset not in ("auto", build.preset)

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import extractor_options, setting_options
from omni_ascend.cli.output import note, print_json, say, warn
from omni_ascend.cli.signals import signals_interrupt
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.translation import translate


@click.group("voices")
def command() -> None:
    """Add, list and remove the voices that this host can speak in."""


@command.command("add")
@click.argument("name")
@click.argument("clip", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Replace a voice of that name.")
@click.option("--simulate", is_flag=True, help="Make it with the simulator, for serve --simulate.")
@extractor_options
@setting_options("engine", "model_dir", "variant", "lock", "toolkit", "start_timeout")
@signals_interrupt()
def add(
    name: str, clip: Path, replace: bool, simulate: bool, extractors: Path | None, **flags: Any
) -> None:
    """Make a voice from a recording of one person.

    CLIP is any sound or video file of up to 10 minutes; about 6 s of it are used. Use only a voice
    that you have permission to use.
    """
    from omni_ascend.cli.progress import DownloadDisplay
    from omni_ascend.service.voice_making import add_voice

    with closing(DownloadDisplay()) as progress:
        voice = add_voice(
            load_settings(flags),
            name,
            clip,
            progress,
            extractor_folder=extractors,
            simulate=simulate,
            replace=replace,
        )
    say(
        phrase(
            "Added the voice {name}, from {seconds:.1f} s of speech: {clip}",
            name=voice.name,
            seconds=voice.seconds,
            clip=voice.clip,
        )
    )
    note(phrase("Test it on a running server: omni-ascend check --voice {name}", name=voice.name))


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
def list_voices(as_json: bool) -> None:
    """List the stored voices."""
    from dataclasses import asdict

    from omni_ascend.voices.store import VoiceStore

    voices, faults = VoiceStore(load_settings({}).home).listing()
    for fault in faults:
        warn(str(fault))
    if as_json:
        print_json([asdict(voice) | {"folder": str(voice.folder)} for voice in voices])
        return
    if not voices:
        note("No voice is stored. Add one with: omni-ascend voices add NAME CLIP")
    for voice in voices:
        simulated = translate("  simulated") if voice.simulated else ""
        click.echo(f"{voice.name:<20} {voice.seconds:.1f} s  {voice.created[:10]}{simulated}")


@command.command("remove")
@click.argument("name")
def remove(name: str) -> None:
    """Delete a voice and its clip."""
    from omni_ascend.voices.store import VoiceStore

    say(phrase("Removed the voice {name}.", name=VoiceStore(load_settings({}).home).remove(name)))

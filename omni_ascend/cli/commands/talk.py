import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import format_filename as shown

from omni_ascend.cli.model_text import GrowingLine
from omni_ascend.cli.options import output_device_option, server_options, typed_text, voice_option
from omni_ascend.cli.output import note, warn
from omni_ascend.cli.signals import signals_interrupt
from omni_ascend.phrases import phrase

if TYPE_CHECKING:
    from omni_ascend.client.talk.call import Talk


@click.command("talk")
@click.argument("file", required=False)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=Path,
    help="Where to record the model's speech. [default: talk-DATE-TIME.wav]",
)
@click.option(
    "--timeline",
    metavar="FILE",
    type=Path,
    help="Where to write what happened when. [default: beside --output, as .timeline.json]",
)
@click.option("--play/--no-play", default=None, help="Play the speech. [default: without FILE]")
@click.option("--system", default="", callback=typed_text, help="The persona.")
@voice_option
@click.option("--seconds", type=click.IntRange(1), help="End the input after this long.")
@click.option(
    "--max-reply",
    metavar="SECONDS",
    type=click.IntRange(0),
    default=30,
    show_default=True,
    help="How long the model may go on after the input has ended.",
)
@click.option(
    "--input-device", metavar="NAME", help="The microphone, by its number or part of its name."
)
@output_device_option
@server_options
@signals_interrupt()
def command(
    file: str | None,
    output: Path | None,
    timeline: Path | None,
    url: str | None,
    api_key: str | None,
    **options: Any,
) -> None:
    """Talk with the model live: it listens while it speaks.

    It hears the microphone until Ctrl-C, or else FILE, a recording or a video, in real time.
    """
    from omni_ascend.cli.destinations import check_destination
    from omni_ascend.client.api import Client

    output = output or _unused_name()
    check_destination(output, [file, options["voice"]])
    timeline = timeline or output.with_suffix(".timeline.json")
    check_destination(timeline, [file, options["voice"], output])
    client = Client(url, api_key=api_key, on_wait=note)
    conversation, began = client.talk(file, output=output, **options), False
    try:
        with conversation:
            began = True
            heard = (
                phrase("Sending {file} in real time", file=shown(file))
                if file
                else "Listening, so speak now"
            )
            note(phrase("{heard}. Ctrl-C ends the conversation.", heard=heard))
            _follow(conversation)
    finally:
        if began:
            conversation.save_timeline(timeline)
            spoken = sum(one.seconds for one in conversation.timeline if one.kind == "audio")
            note(
                phrase(
                    "Saved {spoken:.1f} s of speech to {output}.",
                    spoken=spoken,
                    output=shown(output),
                )
            )
            note(phrase("Saved the timeline to {timeline}.", timeline=shown(timeline)))
    if not conversation.text:
        warn("The model only listened, and said nothing.")


def _unused_name() -> Path:
    stem = time.strftime("talk-%Y%m%d-%H%M%S")
    while Path(f"{stem}.wav").exists():
        stem += "+"
    return Path(f"{stem}.wav")


def _follow(conversation: "Talk") -> None:
    """Print what the model says, with a line for each time that it takes the floor."""
    with closing(GrowingLine()) as line:
        for moment in conversation:
            line.write(moment.text)
            if moment.kind in ("listen", "behind", "cut"):
                line.close()
            if moment.kind == "behind":
                warn(
                    phrase(
                        "The engine is {seconds:.0f} s behind real time.", seconds=moment.seconds
                    )
                )
            if moment.kind == "cut":
                warn("The model was still talking at the end: past --max-reply, or in a loop.")

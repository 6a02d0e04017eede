from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.connecting import client_options, make_client
from omni_ascend.cli.output import note, print_json, warn


@click.command("chat")
@click.argument("text", required=False, default="")
@click.option("--audio", multiple=True, metavar="FILE", help="A recording to send.")
@click.option("--image", multiple=True, metavar="FILE", help="A picture to send.")
@click.option("--video", multiple=True, metavar="FILE", help="A video to send.")
@click.option("--system", default="", help="The system prompt.")
@click.option("--speak", metavar="OUT.wav", type=Path, help="Save the reply as speech.")
@click.option(
    "--max-tokens", type=click.IntRange(1), default=2048, show_default=True, help="Longest reply."
)
@click.option("--json", "as_json", is_flag=True, help="Print one object with text and metrics.")
@client_options
def command(
    text: str,
    audio: tuple[str, ...],
    image: tuple[str, ...],
    video: tuple[str, ...],
    system: str,
    speak: Path | None,
    max_tokens: int,
    as_json: bool,
    **connection: Any,
) -> None:
    """Ask the model, with text, recordings, pictures or video."""
    from omni_ascend import Audio, Image, TextDelta, Video

    inputs: list[Any] = [text, *map(Image, image), *map(Video, video), *map(Audio, audio)]
    with ExitStack() as stack:
        if speak:
            from omni_ascend.media.encode import audio_file

            speech = stack.enter_context(audio_file(speak))
        stream = make_client(**connection).stream(
            *inputs, system=system, speak=bool(speak), max_tokens=max_tokens
        )
        for delta in stack.enter_context(stream):
            if not isinstance(delta, TextDelta):
                speech.write(delta.pcm)
            elif not as_json:
                click.echo(delta.text, nl=False)
    reply = stream.reply
    if as_json:
        print_json(
            {"text": reply.text, "finish_reason": reply.finish_reason, "metrics": reply.metrics}
        )
    else:
        click.echo()
    if reply.finish_reason == "length":
        warn("The reply was cut by --max-tokens or by the end of the context.")
    if speak:
        note(f"Saved the speech to {speak}.")

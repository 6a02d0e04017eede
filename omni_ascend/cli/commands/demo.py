from pathlib import Path

import click

from omni_ascend.cli.output import note
from omni_ascend.cli.signals import signals_interrupt
from omni_ascend.phrases import phrase
from omni_ascend.translation import is_chinese

_START_SECONDS = 120


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the server up until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--legacy", is_flag=True, help="Also ask over the legacy HTTP API.")
@signals_interrupt()
def command(keep: bool, port: int, legacy: bool) -> None:
    """Play a whole round on the simulator. Needs no model, build or NPU."""
    import tempfile

    from omni_ascend.cli.child_serve import child_serve

    note("This is the simulator: no model runs, and each reply describes what reached the engine.")
    with tempfile.TemporaryDirectory(prefix="omni-ascend-demo-") as folder:
        home = Path(folder)
        settings = {"replicas": 1, "port": port}
        with child_serve(home, settings, ["--simulate"], _START_SECONDS) as child:
            _play(child.url, home, legacy=legacy)
            if keep:
                note(phrase("Still serving at {url}. Open it in a browser, or try:", url=child.url))
                note(phrase('  omni-ascend chat --url {url} "Hello"', url=child.url))
                child.process.wait()
            else:
                note("Done. On an Ascend machine, `omni-ascend up` serves the real model.")


def _play(url: str, folder: Path, *, legacy: bool) -> None:
    import numpy as np
    import soundfile

    from omni_ascend import Audio, Client

    rate, clip, spoken = 44_100, folder / "tone.wav", folder / "reply.wav"
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    soundfile.write(clip, np.stack([tone, tone], axis=1), rate)
    greeting, question = (
        ("你好", "你听到了什么？") if is_chinese() else ("Hello", "What do you hear?")
    )

    click.echo(f'\n$ omni-ascend chat "{greeting}"')
    click.echo(Client(url).chat(greeting).text)

    click.echo(f'\n$ omni-ascend chat "{question}" --audio tone.wav --speak reply.wav')
    reply = Client(url).chat(question, Audio(clip), speak=True)
    reply.save(spoken)
    saved = soundfile.info(spoken)
    click.echo(f"{reply.text}\nreply.wav: {saved.duration:.1f} s at {saved.samplerate} Hz\n")

    if legacy:
        click.echo(f'$ omni-ascend chat "{question}" --audio tone.wav --protocol legacy')
        click.echo(Client(url, protocol="legacy").chat(question, Audio(clip)).text + "\n")

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from omni_ascend.cli.output import note
from omni_ascend.errors import OmniError


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the server up until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
def command(keep: bool, port: int) -> None:
    """Play a whole round on the simulator. Needs no model, build or NPU."""
    note("This is the simulator: no model runs, and each reply describes what reached the engine.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="omni-ascend-demo-") as folder:
        home = Path(folder)
        with _simulated_server(home, port) as (server, url):
            _play(url, home)
            if keep:
                note(f"Still serving at {url}. Open it in a browser, or try:")
                note(f'  omni-ascend chat --url {url} "Hello"')
                server.wait()
            else:
                note("Done. On an Ascend machine, `omni-ascend up` serves the real model.")


@contextmanager
def _simulated_server(home: Path, port: int) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """In a home of its own, so that it neither disturbs nor depends on the user's set-up."""
    from omni_ascend.serve_record import running_serve

    environment = {k: v for k, v in os.environ.items() if not k.startswith("OMNI_ASCEND_")}
    arguments = ["serve", "--simulate", "--replicas", "1", "--port", str(port)]
    with subprocess.Popen(
        [sys.executable, "-m", "omni_ascend", *arguments, "--drain-timeout", "1"],
        env=environment | {"OMNI_ASCEND_HOME": str(home)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_end_with_parent,
    ) as server:
        assert server.stderr
        try:
            said = []
            for line in server.stderr:
                said.append(line)
                if line.startswith("Ready") and (record := running_serve(home)):
                    yield server, record.local_url
                    return
            raise OmniError(f"The simulated server did not start:\n{''.join(said).strip()}")
        finally:
            server.terminate()
            server.communicate()


def _end_with_parent() -> None:
    import ctypes

    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)


def _play(url: str, folder: Path) -> None:
    import numpy as np
    import soundfile

    from omni_ascend import Audio, Client

    rate, clip, spoken = 44_100, folder / "tone.wav", folder / "reply.wav"
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    soundfile.write(clip, np.stack([tone, tone], axis=1), rate)
    question = "What do you hear?"

    click.echo('\n$ omni-ascend chat "Hello"')
    click.echo(Client(url).chat("Hello").text)

    click.echo(f'\n$ omni-ascend chat "{question}" --audio tone.wav --speak reply.wav')
    reply = Client(url).chat(question, Audio(clip), speak=True)
    reply.save(spoken)
    saved = soundfile.info(spoken)
    click.echo(f"{reply.text}\nreply.wav: {saved.duration:.1f} s at {saved.samplerate} Hz")

    click.echo(f'\n$ omni-ascend chat "{question}" --audio tone.wav --protocol legacy')
    click.echo(Client(url, protocol="legacy").chat(question, Audio(clip)).text + "\n")

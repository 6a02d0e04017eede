"""Run the server in this terminal or behind it, for `serve` and `up`."""

import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from omni_ascend.cli.options import engine_flags_argument, setting_options, together
from omni_ascend.cli.output import note, warn
from omni_ascend.errors import UsageError
from omni_ascend.phrases import Part, Phrase, phrase
from omni_ascend.settings import Settings, specs

if TYPE_CHECKING:
    from logging import LogRecord

_SETTINGS = (
    "host port engine model_dir variant lock toolkit devices replicas split_mode "
    "allow_cpu_fallback context no_tools threads voice transcription_language "
    "node_name media_root no_auth allow_host "
    "trusted_proxy allow_origin tls_cert tls_key max_message_mb max_upload_mb max_json_depth "
    "max_audio_seconds max_image_pixels max_queue max_waiting_mb max_realtime_sessions max_wait "
    "max_session idle_timeout legacy_idle media_cache_mb send_timeout stall_timeout start_timeout "
    "drain_timeout drain_grace yield_after spare_idle engines_per_device no_calls "
    "max_realtime_mb max_responses_mb max_calls_per_caller call_silence "
    "no_text_engine text_slots speaker_models"
)


def _one_key(_context: click.Context, _: click.Parameter, keys: tuple[str, ...]) -> str | None:
    if len(set(keys)) > 1:
        raise UsageError(
            "--api-key is given more than once.", "Make more keys with `omni-ascend keys add NAME`."
        )
    return keys[0] if keys else None


serve_options = together(
    click.option("--detach", is_flag=True, help="Return once it is ready, and leave it running."),
    click.option("--api-key", multiple=True, callback=_one_key, help=specs()["api_key"].help),
    setting_options(*_SETTINGS.split()),
    engine_flags_argument,
)


def run_serve(settings: Settings, flags: Sequence[str], *, simulate: bool, detach: bool) -> None:
    leave_terminal = _detach() if detach else lambda: None
    import logging

    from omni_ascend.service.running import serve

    class ToTerminal(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith("omni_ascend"):
                (warn if record.levelno >= logging.WARNING else note)(_logged(record))

    def on_ready(url: str) -> None:
        note(
            phrase("Ready at {url}", url=url)
            + (" (simulated: no model is running)" if simulate else "")
        )
        ending = ". End it with: omni-ascend stop" if detach else ""
        note(phrase('Try: omni-ascend chat "Hello"{ending}', ending=ending))
        leave_terminal()

    logging.root.addHandler(ToTerminal(logging.INFO))
    if serve(settings, flags, simulate=simulate, on_ready=on_ready) == signal.SIGINT:
        raise KeyboardInterrupt


def _logged(record: "LogRecord") -> str:
    """A log record has a template and values too."""
    pieces = re.split(r"(%[.\d]*[a-z])", str(record.msg))
    if not isinstance(record.args, tuple) or len(record.args) != len(pieces) // 2:
        return record.getMessage()
    if not record.args:
        return str(record.msg)
    parts: list[Part] = [pieces[0]]
    for style, value, words in zip(pieces[1::2], record.args, pieces[2::2], strict=True):
        parts += [("value", str(value) if style == "%s" else style % value), words]
    worded = Phrase.of(parts)
    return worded if worded == record.getMessage() else record.getMessage()


def _detach() -> Callable[[], None]:
    """Fork. The parent exits once the child has failed, or has called the function it gets."""
    sys.stdout.flush()
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        sys.exit(_wait_for(child, reading))
    os.setsid()
    os.close(reading)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)

    def leave_terminal() -> None:
        os.dup2(nowhere, 2)
        os.write(writing, b"ready")

    return leave_terminal


def _wait_for(child: int, ready_pipe: int) -> int:
    try:
        if os.read(ready_pipe, 1):
            return 0
    except KeyboardInterrupt:
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)
        raise
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code > 0 else 1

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

# The help's sections, with the common things first.
_SETTINGS = {
    "Common options": "host port api_key devices variant context",
    "Engines": "engine text_engine no_text_engine text_slots engines_per_device replicas threads "
    "unload_after spare_idle split_mode allow_cpu_fallback toolkit",
    "The model": "model_dir lock voice transcription_language speaker_models no_calls no_tools",
    "Access": "no_auth allow_host allow_origin trusted_proxy tls_cert tls_key media_root node_name",
    "Sharing": "max_queue max_wait yield_after legacy_idle max_calls_per_caller call_silence "
    "max_realtime_sessions",
    "Sizes": "max_message_mb max_upload_mb max_audio_seconds max_image_pixels max_json_depth "
    "max_waiting_mb media_cache_mb max_realtime_mb max_responses_mb",
    "Timeouts": "max_session idle_timeout send_timeout stall_timeout start_timeout drain_timeout "
    "drain_grace",
}
_SECTIONS = {title: names.split() for title, names in _SETTINGS.items()}
# `serve` and `up` each have a flag of their own for the text engine.
_WRITTEN_OUT = ("api_key", "text_engine")


class ServingCommand(click.Command):
    """Its switches join the first section. Other settings are `up`'s, for its earlier steps."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = {each.name: each.get_help_record(ctx) for each in options}
        rows = {name: record for name, record in records.items() if name and record}
        first, *others = ([rows.pop(name) for name in names] for names in _SECTIONS.values())
        earlier_steps = [rows.pop(name) for name in list(rows) if name in specs()]
        *switches, help_row = rows.values()
        common = [*switches, *first, help_row]
        sections = dict(zip(_SECTIONS, [common, *others], strict=True))
        for title, listed in (sections | {"Downloading and building": earlier_steps}).items():
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed)


def _one_key(_context: click.Context, _: click.Parameter, keys: tuple[str, ...]) -> str | None:
    if len(set(keys)) > 1:
        raise UsageError(
            "--api-key is given more than once.", "Make more keys with `omni-ascend keys add NAME`."
        )
    return keys[0] if keys else None


serve_options = together(
    click.option("--detach", is_flag=True, help="Return once it is ready, and leave it running."),
    click.option("--api-key", multiple=True, callback=_one_key, help=specs()["api_key"].help),
    setting_options(
        *(name for names in _SECTIONS.values() for name in names if name not in _WRITTEN_OUT)
    ),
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

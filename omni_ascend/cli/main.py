"""Find the command, run it, and turn its outcome into a message and an exit code."""

import gc
import importlib
import os
import sys
import traceback
import warnings
from pathlib import Path

import click

from omni_ascend.cli.flag_checks import check_flags
from omni_ascend.cli.output import note, show_error, warn
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings.home import home_folder
from omni_ascend.support.printable import printable
from omni_ascend.translation import is_chinese
from omni_ascend.version import VERSION

_SECTIONS = {
    "Getting started": ("up", "demo", "doctor"),
    "Step by step": ("download", "build", "serve", "chat"),
    "Whole jobs and speech": ("transcribe", "speak", "batch", "talk", "voices"),
    "Running a server": ("status", "logs", "restart", "stop", "keys", "usage", "deploy"),
    "Measuring": ("check", "bench", "tune"),
    "Housekeeping": ("clean", "lock", "completion"),
}
# What people type who know Ollama, Docker or git.
_MEANT = {"pull": "download", "run": "chat", "start": "serve", "ps": "status", "help": "--help"}


def _remember_debug(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        context.find_root().ensure_object(dict)["debug"] = True


def _debug_option(*, hidden: bool) -> click.Option:
    return click.Option(
        ["--debug"],
        is_flag=True,
        expose_value=False,
        hidden=hidden,
        callback=_remember_debug,
        help="Show a traceback with errors.",
    )


def _accept_debug(command: click.Command) -> None:
    """So that it also works after the name of a command, or of that command's own commands."""
    if not any(parameter.name == "debug" for parameter in command.params):
        command.params.append(_debug_option(hidden=True))
    for subcommand in getattr(command, "commands", {}).values():
        _accept_debug(subcommand)


def _load(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"omni_ascend.cli.commands.{name}").command
    _accept_debug(command)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _SECTIONS.values() for name in names]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self.list_commands(ctx)))
        room = formatter.width - widest - 6
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                rows = ((name, _load(name).get_short_help_str(room)) for name in names)
                formatter.write_dl([(name.ljust(widest), summary) for name, summary in rows])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _MEANT and not ctx.resilient_parsing:
            meant = "omni-ascend " + _MEANT[args[0]]
            if args[0] == "help" and args[1:2] and args[1] in self.list_commands(ctx):
                meant = f"omni-ascend {args[1]} --help"
            raise UsageError(
                phrase("There is no command {name}.", name=args[0]),
                phrase("Did you mean `{command}`?", command=meant),
            )
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            check_flags(ctx, command, rest)
        return name, command, rest


@click.group(
    "omni-ascend",
    cls=_Commands,
    params=[_debug_option(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION)
def cli() -> None:
    """From a bare Huawei Ascend machine to a talking MiniCPM-o 4.5.

    Start with `up` on a real machine, or with `demo` anywhere.

    Weights, builds, logs and config.toml live in the home folder: OMNI_ASCEND_HOME, by default
    ~/.local/share/omni-ascend. Each home folder runs one server.
    """


def main() -> None:
    state: dict[str, bool] = {}
    warnings.showwarning = _show_warning
    if is_chinese():
        from omni_ascend.cli.chinese_help import ChineseHelpFormatter

        click.Context.formatter_class = ChineseHelpFormatter
    try:
        code = cli.main(prog_name="omni-ascend", standalone_mode=False, obj=state)
    except click.ClickException as error:
        _show_click_error(error)
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        _discard_output()
        code = 1
    except Exception as error:
        if state.get("debug"):
            traceback.print_exc()
        show_error(_explain(error))
        code = 2 if isinstance(error, UsageError) else 1
    gc.freeze()  # spares the collections at exit, a seventh of a short command's time
    sys.exit(code)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Without Python's file and line."""
    warn(getattr(message, "phrase", str(message)))


def _discard_output() -> None:
    """Without this, Python complains again while flushing at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _full_place() -> str:
    """A write to a file that is already open fails without its path."""
    import tempfile

    output = os.path.realpath("/dev/stdout")
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
        return output
    places = [str(home_folder()), tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")]
    if Path(output).exists() and not sys.stdout.isatty():
        places.insert(0, output)
    return " or ".join(places)


def _show_click_error(error: click.ClickException) -> None:
    if not is_chinese() or isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return
    if isinstance(error, click.UsageError) and error.ctx:
        click.echo(error.ctx.get_usage(), err=True)
        note(phrase("Try '{command_path} --help' for help.\n", command_path=error.ctx.command_path))
    show_error(error.format_message())


def _explain(error: Exception) -> str:
    if isinstance(error, OmniError):
        request = (
            phrase("Request id: {request_id}", request_id=printable(error.request_id))
            if error.request_id
            else ""
        )
        return joined("\n", filter(None, [error.cause, error.fix, request]))
    if isinstance(error, OSError):
        from omni_ascend.support.disk import is_full

        if is_full(error) and not error.filename:
            return phrase(
                "Cannot write to {full_place}: {strerror}.\nFree some space.",
                full_place=_full_place(),
                strerror=error.strerror,
            )
        return phrase(
            "{error}\nCheck the path, its permissions and the free disk space.", error=error
        )
    return phrase(
        "unexpected {name}: {error}\nThis is a bug in omni-ascend. Run again with --debug and "
        "report the traceback.",
        name=type(error).__name__,
        error=error,
    )

"""Slips on any command's line that click would pass over."""

from collections import Counter
from pathlib import Path

import click

from omni_ascend.cli.output import warn
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

# The flags that name a file to write, and the commands that judge its format by its ending.
_DESTINATIONS = ("output", "save", "timeline", "report")
_CHOOSE_FORMATS = {("speak", "output"), ("talk", "output"), ("transcribe", "output")}
_NEVER_TEXT = (
    *(".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods", ".wps", ".rtf", ".pdf"),
    *(".zip", ".gz", ".wav", ".mp3", ".m4a", ".flac", ".ogg", ".mp4", ".png", ".jpg", ".jpeg"),
)


def check_flags(parent: click.Context, command: click.Command, arguments: list[str]) -> None:
    """What cannot be parsed is left for the command itself to report."""
    context = click.Context(command, parent, resilient_parsing=True)
    values, rest, order = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(order).items():
        if not isinstance(option, click.Option) or option.is_flag or option.count:
            continue
        if count > 1 and not option.multiple:
            _report_repeat(option)
        if option.name in _DESTINATIONS and (command.name, option.name) not in _CHOOSE_FORMATS:
            _check_ending(option, values.get(option.name))
    if isinstance(command, click.Group) and rest and (inner := command.commands.get(rest[0])):
        check_flags(context, inner, rest[1:])


def _report_repeat(option: click.Option) -> None:
    """Scripts override a setting by repeating it. A file or a text that is repeated was wanted."""
    from omni_ascend.settings import specs

    flag = max(option.opts, key=len)
    is_number_or_choice = isinstance(
        option.type, click.Choice | click.types.IntParamType | click.types.FloatParamType
    )
    if not is_number_or_choice and option.name not in specs():
        raise UsageError(
            phrase("{flag} takes one value, and was given several.", flag=flag), "Give it once."
        )
    warn(phrase("{flag} was given several times, and only the last counts.", flag=flag))


def _check_ending(option: click.Option, path: object) -> None:
    if not isinstance(path, str) or (ending := Path(path).suffix.lower()) not in _NEVER_TEXT:
        return
    # `chat` has better words for a file that is in the way.
    if option.name != "save" or not Path(path).exists():
        raise UsageError(
            phrase(
                "{flag} cannot write a {ending} file.",
                flag=max(option.opts, key=len),
                ending=ending,
            ),
            "Give it another ending; --help says what it writes.",
        )

"""Write docs/commands.md from the command line's own help. A test fails if it is stale."""

from pathlib import Path

import click

from omni_ascend.cli.main import cli

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/write_docs.py from the command line's own help. -->

Results go to stdout and progress to stderr. The exit code is 0 for done, 1 for failed, 2 for wrong
usage and 130 for interrupted. `--debug` adds a traceback to an error. Most flags can also be set by
a variable or in `config.toml`: see [Settings](serve.md#settings).
"""


def sections(command, name, parent=None):
    context = click.Context(
        command, parent, name, terminal_width=100, help_option_names=["-h", "--help"]
    )
    title = context.command_path.removeprefix("omni-ascend ")
    yield f"## {title}\n\n```\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)


def page():
    return "\n".join([INTRODUCTION, *sections(cli, "omni-ascend")])


if __name__ == "__main__":
    PAGE.write_text(page())

import os
from pathlib import Path

import click

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

_SHELLS = ("bash", "zsh", "fish")


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False), required=False)
@click.pass_context
def command(context: click.Context, shell: str | None) -> None:
    """Print the tab-completion script for a shell [default: $SHELL].

    \b
    bash, in ~/.bashrc:    eval "$(omni-ascend completion bash)"
    zsh, after compinit:   eval "$(omni-ascend completion zsh)"
    fish, in config.fish:  omni-ascend completion fish | source
    """
    from click.shell_completion import get_completion_class

    shell = shell or Path(os.environ.get("SHELL", "")).name
    if shell not in _SHELLS or not (completer := get_completion_class(shell)):
        raise UsageError(
            phrase(
                "There is no completion for the shell {shell!r} that $SHELL names.", shell=shell
            ),
            phrase("Name one of {shells}.", shells=", ".join(_SHELLS)),
        )
    root = context.find_root().command
    click.echo(completer(root, {}, "omni-ascend", "_OMNI_ASCEND_COMPLETE").source())

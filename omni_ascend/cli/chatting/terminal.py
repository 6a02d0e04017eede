"""The conversation at a keyboard: line editing, Ctrl-C, and errors that do not end it."""

import glob
import sys
from contextlib import suppress
from pathlib import Path

import click

from omni_ascend.cli.chatting.dialogue import COMMANDS, ChatLoop
from omni_ascend.cli.chatting.text_input import as_typed
from omni_ascend.cli.model_text import harmless
from omni_ascend.cli.output import note, show_error, warn
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase

_RECAP_CHARACTERS = 300


def converse(dialogue: ChatLoop, url: str, history: list[tuple[str, str]]) -> None:
    _enable_editing()
    note(
        phrase(
            "Talking to {url}. /help lists the commands, Ctrl-C stops an answer, Ctrl-D leaves.",
            url=url,
        )
    )
    if history:
        question, answer = map(_shortened, history[-1])
        note(phrase("Resumed after exchange {count}:\n", count=len(history)))
        click.echo(harmless(f"> {question}\n{answer}"), err=True)
    while not dialogue.ended:
        try:
            _take_turn(dialogue)
        except KeyboardInterrupt:
            note("\nCtrl-D or /exit leaves.")
    if dialogue.attached:
        warn("The last attachments were never sent.")


def _shortened(text: str) -> str:
    return f"{text[:_RECAP_CHARACTERS]}..." if len(text) > _RECAP_CHARACTERS else text


def _take_turn(dialogue: ChatLoop) -> None:
    try:
        message = _read_message()
    except EOFError:
        note("")
        dialogue.ended = True
        return
    try:
        dialogue.take(as_typed(message, "That line"))
    except KeyboardInterrupt:
        note("\rStopped.")
    except (OmniError, OSError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        show_error(harmless(str(error)))


def _read_message() -> str:
    note("")
    message = _read_line("> ")
    while message.endswith("\\"):
        message = message[:-1] + "\n" + _read_line(". ")
    return message


def _read_line(prompt: str) -> str:
    if sys.stdout.isatty():
        return input(prompt)
    # `input` would write its prompt among the answers.
    click.echo(prompt, nl=False, err=True)
    return input()


def _enable_editing() -> None:
    sys.stdin.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    with suppress(ImportError):  # some builds of Python lack it
        import readline

        def complete(_: str, index: int) -> str | None:
            typed = readline.get_line_buffer()[: readline.get_endidx()]
            return [*_completions(typed), None][index]

        readline.set_completer(complete)
        readline.set_completer_delims(" ")
        if "libedit" in (readline.__doc__ or ""):
            readline.parse_and_bind("bind ^I rl_complete")
        else:
            readline.parse_and_bind("tab: complete")
            # Pasted lines then make one message, and none of them is taken for a command.
            readline.parse_and_bind("set enable-bracketed-paste on")


def _completions(typed: str) -> list[str]:
    name, space, rest = typed.partition(" ")
    if not space:
        return [f"{command} " for command in COMMANDS if name and command.startswith(name)]
    if name not in COMMANDS:
        return []
    with suppress(OSError, RuntimeError):
        word = rest.rpartition(" ")[2]
        start = str(Path.home()) + word[1:] if word.startswith("~/") else word
        found = sorted(glob.glob(glob.escape(start) + "*"))  # noqa: PTH207 - keeps it as typed
        return [f"{path}/" if Path(path).is_dir() else path for path in found]
    return []

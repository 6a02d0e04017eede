"""A conversation line by line, from the keyboard or from a script."""

import re
import shlex
from contextlib import suppress
from os.path import expanduser, lexists
from pathlib import Path

from omni_ascend.cli.chatting.answering import Answerer
from omni_ascend.cli.chatting.named_files import KINDS, FileOptions, unsent_files
from omni_ascend.cli.output import note, warn
from omni_ascend.client.chat.inputs import Decoded, Document, Input, describe
from omni_ascend.errors import RefusedError, UsageError
from omni_ascend.phrases import joined, phrase
from omni_ascend.protocol.turn import Text

COMMANDS = ("/image", "/audio", "/video", "/file", "/save", "/reset", "/help", "/exit", "/quit")
# A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"(/[A-Za-z]+)(?:[^\S\n]+(.*))?")
_HELP = """\
/image FILE   Attach a picture to the next message. /audio, /video and /file do likewise.
              An empty line sends attachments without text.
/save FILE    Save the conversation with its media. Continue it with --resume FILE.
/reset        Start afresh, with the same system prompt.
/exit         Leave. So does Ctrl-D.
Ctrl-C stops an answer. End a line with \\ to go on in the next.
Begin with a space to send a line that looks like a command."""


def is_script(text: str) -> bool:
    return any(_command_in(line)[0] in COMMANDS for line in text.split("\n"))


def _command_in(line: str) -> tuple[str, str]:
    found = _COMMAND.fullmatch(line.rstrip())
    return (found[1].lower(), found[2] or "") if found else ("", "")


def _paths_in(argument: str) -> list[str]:
    """One name as it stands, spaces and all, or names quoted as for a shell."""
    whole = expanduser(argument)  # noqa: PTH111 - Path's raises for an unknown user
    with suppress(ValueError):
        words = [expanduser(word) for word in shlex.split(argument)]  # noqa: PTH111
        if not lexists(whole) and (len(words) == 1 or lexists(words[0])):
            return words
    return [whole]


def _summary(item: Input, decoded: Decoded) -> str:
    if not isinstance(item, Document):
        return describe(decoded.parts)
    count = sum(len(part.text) for part in decoded.parts if isinstance(part, Text))
    scans = describe([part for part in decoded.parts if not isinstance(part, Text)])
    return joined(" ", filter(None, [phrase("[{count} characters]", count=count), scans]))


class ChatLoop:
    def __init__(self, answerer: Answerer, files: FileOptions, *, show_prompt: bool) -> None:
        self._answerer = answerer
        self._conversation = answerer.conversation
        self._files = files
        self._show_prompt = show_prompt
        self._attached_paths: set[str] = set()
        self.attached: list[Decoded] = []
        self.ended = False

    def run_script(self, script: str) -> None:
        """Stops at the first failure: later lines would build on an answer that never came."""
        for line in script.replace("\\\n", "\0").split("\n"):
            if line.strip() and not self.ended:
                self.take(line.replace("\0", "\n"))
        self.take("")

    def take(self, line: str) -> None:
        name, argument = _command_in(line)
        if name:
            self._run_command(name, argument)
        elif line.strip() or self.attached:
            self._ask(line.strip())

    def _run_command(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            raise UsageError(
                phrase("There is no command {name}.", name=name),
                "See /help, or begin the line with a space to send it as text.",
            )
        takes_file = name == "/save" or name[1:] in KINDS
        if takes_file != bool(argument):
            raise UsageError(
                phrase(
                    "Write it as {name} {detail}.",
                    name=name,
                    detail="FILE" if takes_file else "alone",
                )
            )
        match name:
            case "/save":
                self._save(argument)
            case "/reset":
                self._reset()
            case "/help":
                note(_HELP)
            case "/exit" | "/quit":
                self.ended = True
            case _:
                self._attach(name[1:], _paths_in(argument))

    def _attach(self, kind: str, paths: list[str]) -> None:
        for path in paths:
            item = self._files.input_for(kind, path)
            self.attached.append(decoded := self._conversation.decode(item))
            self._attached_paths.add(path)
            note(
                phrase(
                    "Attached {path} {parts} to the next message.",
                    path=path,
                    parts=_summary(item, decoded),
                )
            )

    def _save(self, argument: str) -> None:
        path, *others = _paths_in(argument)
        if others:
            raise UsageError("/save takes one file.", "Put a name with spaces in quotes.")
        self._conversation.save(Path(path))
        unsent = " Attachments not yet sent are not in it." if self.attached else ""
        note(
            phrase(
                "Saved.{unsent} Continue with: omni-ascend chat --resume {path}",
                unsent=unsent,
                path=shlex.quote(path),
            )
        )

    def _reset(self) -> None:
        self._conversation.reset()
        self.attached = []
        left, self._answerer.conversation_file = self._answerer.conversation_file, None
        kept = phrase(" {left} keeps the earlier conversation.", left=left) if left else ""
        note(phrase("Started afresh.{kept}", kept=kept))

    def _ask(self, text: str) -> None:
        inputs: list[Input] = [*self.attached, text]
        for warning in unsent_files(text, self._attached_paths, flag="/file"):
            warn(warning)
        before = len(self._conversation.history)
        try:
            if self._show_prompt:
                self._answerer.show_prompt(inputs, aside=True)
            self._answerer.answer(inputs, numbered=True)
        except RefusedError:
            if self.attached:  # or they would get every later message refused too
                note("The attachments were dropped.")
            self.attached = []
            raise
        finally:
            if len(self._conversation.history) > before:
                self.attached = []

"""How a server was started, so that another can be started in the same way."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import click

from omni_ascend.cli.commands import serve
from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.settings import specs

_SERVING_COMMANDS = ("serve", "up")
_HIDDEN_KEY = "YOUR_KEY"


@dataclass(frozen=True)
class Invocation:
    flags: Mapping[str, Any]  # the parameters of `serve` that were given
    environment: Mapping[str, str]
    folder: Path

    @classmethod
    def of(
        cls, parameters: Mapping[str, Any], environment: Mapping[str, str], folder: Path
    ) -> Self:
        """Paths are made absolute, so that they mean the same from any folder."""
        names = {parameter.name for parameter in serve.command.params} - {"detach"}
        flags = {
            name: value
            for name, value in parameters.items()
            if name in names and value is not False and value not in (None, ())
        }
        variables = dict(environment)

        def absolute(*paths: str) -> tuple[str, ...]:
            return tuple(str(folder / Path(path.strip()).expanduser()) for path in paths)

        for name, spec in specs().items():
            if spec.kind is Path and (flag := flags.get(name)):
                flags[name] = absolute(*flag) if spec.repeats else absolute(flag)[0]
            if spec.kind is Path and (text := variables.get(spec.variable)):
                paths = text.split(",") if spec.repeats else [text]
                variables[spec.variable] = ",".join(absolute(*paths))
        return cls(flags, variables, folder)

    @classmethod
    def of_process(cls, pid: int, root: click.Context) -> Self:
        """Read from the process itself, which also works for a server of an earlier release."""
        import psutil

        assert isinstance(root.command, click.Group)
        try:
            process = psutil.Process(pid)
            words = process.cmdline()
            start = next(index for index, word in enumerate(words) if word in _SERVING_COMMANDS)
            command = root.command.get_command(root, words[start])
            assert command
            parameters = command.make_context(words[start], words[start + 1 :], root).params
            return cls.of(parameters, process.environ(), Path(process.cwd()))
        except (psutil.Error, StopIteration, click.ClickException):
            raise OmniError(
                phrase("Cannot read how the server (pid {pid}) was started.", pid=pid),
                "Run this as its user and in its container, or use `stop` and then `serve`.",
            ) from None

    def overridden_by(self, newer: Self) -> Self:
        environment = {**self.environment, **newer.environment}
        return type(self)({**self.flags, **newer.flags}, environment, self.folder)

    def start_detached(self, home: Path) -> int:
        """Return the exit code of `serve --detach`, which says for itself why it failed."""
        environment = {**self.environment, "OMNI_ASCEND_HOME": str(home)}
        return subprocess.call(
            [sys.executable, "-P", "-m", "omni_ascend", "serve", "--detach", *self._words()],
            env=environment,
            cwd=self.folder if self.folder.is_dir() else None,
        )

    def command_line(self) -> str:
        """For a person to run. It names our variables too, and shows no key."""
        variables = {
            spec.variable: _HIDDEN_KEY if name == "api_key" else self.environment[spec.variable]
            for name, spec in specs().items()
            if spec.variable in self.environment
        }
        hidden = {"api_key": _HIDDEN_KEY} if "api_key" in self.flags else {}
        words = replace(self, flags={**self.flags, **hidden})._words()
        command = shlex.join(["omni-ascend", "serve", "--detach", *words]).removesuffix(" --")
        return " ".join([*(f"{k}={shlex.quote(v)}" for k, v in variables.items()), command])

    def _words(self) -> list[str]:
        words = []
        for name, value in self.flags.items():
            flag = "--" + name.replace("_", "-")
            if value is True:
                words.append(flag)
            elif name != "engine_flags":
                words += [f"{flag}={each}" for each in (value if type(value) is tuple else [value])]
        return [*words, "--", *self.flags.get("engine_flags", ())]

"""How a build tells its caller what it is doing."""

from typing import Protocol


class Reporter(Protocol):
    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def progress(self, stage: str, done: int, total: int) -> None: ...

"""A long job that gives its parts as they come, and then a whole."""

from collections.abc import Generator, Iterator
from typing import Generic, Self, TypeVar

from omni_ascend.errors import UsageError

Part = TypeVar("Part")
Whole = TypeVar("Whole")


class JobStream(Generic[Part, Whole]):
    """Nothing happens until it is read. Leaving `with` stops the model."""

    def __init__(self, parts: Generator[Part, None, Whole]) -> None:
        self._parts = parts
        self._whole: Whole | None = None

    def __iter__(self) -> Iterator[Part]:
        return self

    def __next__(self) -> Part:
        try:
            return next(self._parts)
        except StopIteration as end:
            if end.value is not None:
                self._whole = end.value
            raise

    def result(self) -> Whole:
        """Wait for what has not been read yet, and give the whole."""
        for _ in self:
            pass
        if self._whole is None:
            raise UsageError("The job was stopped before it was complete.")
        return self._whole

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

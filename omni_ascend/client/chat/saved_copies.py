"""Save a conversation to a file that another program may be continuing too."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.client.chat import conversation_file
from omni_ascend.client.chat.record import Record
from omni_ascend.errors import OmniError
from omni_ascend.protocol.turn import Message

_Signature = tuple[int, int, int]


@dataclass(frozen=True)
class _Copy:
    # Those of our messages that the file holds.
    messages: tuple[Message, ...]
    # Set while it holds nothing else, which spares reading it again.
    signature: _Signature | None


class SavedCopies:
    """The files that one conversation was resumed from or saved to."""

    def __init__(self) -> None:
        self._copies: dict[Path, _Copy] = {}

    def load(self, path: Path) -> Record:
        signature = _signature(path)
        record = conversation_file.load(path)
        self._copies[path.resolve()] = _Copy(record.messages, signature)
        return record

    def save(self, path: Path, record: Record) -> None:
        """Exchanges that others have added meanwhile stay, and our new ones follow them."""
        with _locked(path.resolve().parent):
            messages = self._merged(path, record.messages)
            conversation_file.save(path, record._replace(messages=messages))
            signature = _signature(path) if messages == record.messages else None
        self._copies[path.resolve()] = _Copy(record.messages, signature)

    def _merged(self, path: Path, ours: tuple[Message, ...]) -> tuple[Message, ...]:
        copy = self._copies.get(path.resolve())
        if not copy or (copy.signature and copy.signature == _signature(path)):
            return ours
        try:
            stored = conversation_file.load(path).messages
        except OmniError:  # gone, or no conversation: saving will judge whether it may be replaced
            return ours
        if not set(copy.messages) <= set(stored):  # another conversation
            return ours
        # An answer may have been truncated since it was saved.
        current = dict(zip(_exchanges(copy.messages), _exchanges(ours), strict=False))
        kept = (message for one in _exchanges(stored) for message in current.get(one, one))
        return (*kept, *ours[len(copy.messages) :])


def _exchanges(messages: tuple[Message, ...]) -> Iterator[tuple[Message, Message]]:
    return zip(messages[::2], messages[1::2], strict=True)


def _signature(path: Path) -> _Signature | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The file itself is replaced at each save, so a lock on it would not last."""
    with ExitStack() as stack:
        with suppress(OSError):  # some network file systems cannot lock a folder
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield

"""What the user gives as text: on the command line, through a pipe, or at the prompt."""

import os
import select
import sys
from collections.abc import Iterable
from contextlib import suppress

from omni_ascend.cli.output import note
from omni_ascend.errors import UsageError
from omni_ascend.support.text_files import decode_text

# How long an empty pipe is given: one made for us, and one that the parent has as its own input.
_PIPE_SECONDS = 2
_INHERITED_SECONDS = 0.1
_HEAD_BYTES = 1024


def as_typed(text: str, name: str) -> str:
    """Python keeps what a GB18030 terminal sends to a UTF-8 locale as lone surrogates."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return decode_text(os.fsencode(text), name)
    return text


def on_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty()


def all_piped() -> str:
    data = sys.stdin.buffer.read() if sys.stdin else b""
    if _is_no_text(data[:_HEAD_BYTES]):
        raise UsageError(
            "Standard input is a PDF or a media file, and only text is read from it.",
            "Name the file with --file.",
        )
    return decode_text(data, "Standard input").lstrip("\n").rstrip() if data else ""


def offered_by_pipe(files: Iterable[str]) -> str:
    """Standard input, unless it is idle or is one of `files`."""
    if not sys.stdin or on_terminal() or any(map(_is_stdin, files)):
        return ""
    inherited = _is_stdin(f"/proc/{os.getppid()}/fd/0")
    seconds = _INHERITED_SECONDS if inherited else _PIPE_SECONDS
    if not select.select([sys.stdin], [], [], seconds)[0]:
        note("Standard input is idle and was left out. To wait for it, add - as an argument.")
        return ""
    try:
        return all_piped()
    except OSError:  # nohup leaves it open for writing only
        return ""


def _is_no_text(head: bytes) -> bool:
    if b"\0" not in head:
        return head.startswith(b"%PDF-")
    from omni_ascend.media.sources import kind_of

    return head.startswith(b"%PDF-") or bool(kind_of(head))


def _is_stdin(file: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(file), os.fstat(0))  # noqa: PTH116
    return False

"""Text as editors on Chinese and Western systems save it."""

import re
from contextlib import suppress
from pathlib import Path

from omni_ascend.errors import MediaError
from omni_ascend.phrases import phrase, warn_program

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
PROSE = (*_UNICODE, "gb18030", "big5", "cp1252")
# Among the English keys of TOML or JSON, one Chinese word would often pass for Windows-1252.
STRUCTURED = (*_UNICODE, "gb18030")
_GUESSED = {"gb18030": "GB18030", "big5hkscs": "Big5", "cp1252": "Windows-1252"}
# Two Chinese characters, or one of their punctuation marks, in GB18030. chardet weighs a text as a
# whole, and so takes a page of English with a few of these for Windows-1252.
_CHINESE = re.compile(rb"[\x81-\xfe][\x40-\xfe][\x81-\xfe]{2}|[\x81-\xfe]{3}|[\xa1\xa3][\xa1-\xfe]")


def read_text(path: Path, encodings: tuple[str, ...] = PROSE) -> str:
    try:
        return decode_text(path.read_bytes(), str(path), encodings)
    except OSError as error:
        raise MediaError(
            phrase("Cannot read {path}: {strerror}.", path=path, strerror=error.strerror),
            "Check the path.",
        ) from error


def decode_text(data: bytes, name: str, encodings: tuple[str, ...] = PROSE) -> str:
    """The text without its byte-order mark, and with lines that end in LF.

    An encoding other than Unicode is a guess, and a `UnicodeWarning` names it.
    """
    text, doubt = decode_with_doubt(data, name, encodings)
    if doubt:
        warn_program(doubt, UnicodeWarning)
    return text


def decode_with_doubt(
    data: bytes, name: str, encodings: tuple[str, ...] = PROSE
) -> tuple[str, str]:
    """As `decode_text`, with its warning, if any, for a caller who is not at this terminal."""
    if data.startswith(b"%PDF-"):
        raise MediaError(
            phrase("{name} is a PDF, not text.", name=name),
            "Export its text, or give it to `omni-ascend chat --file`.",
        )
    for encoding in _guesses(data, encodings):
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
                return text, _doubt(name, encoding)
    raise MediaError(
        phrase("{name} is not text in a known encoding.", name=name), "Save it as UTF-8."
    )


def _guesses(data: bytes, encodings: tuple[str, ...]) -> list[str]:
    if data.isascii() and b"\0" not in data:
        return ["ascii"]  # chardet would load 29 MB of tables, only to name its language
    import chardet

    found = chardet.detect(
        data,
        include_encodings=encodings,
        no_match_encoding="utf-8",
        max_bytes=len(data) + 1,
        compat_names=False,
    )
    # chardet names no encoding for text with terminal colours, or that starts with "BM".
    guess = found["encoding"] or "utf-8"
    return ["gb18030", guess] if guess == "cp1252" and _CHINESE.search(data) else [guess]


def _doubt(name: str, encoding: str) -> str:
    if encoding not in _GUESSED:
        return ""
    return phrase(
        "{name} is not Unicode, and was read as {encoding}. If that is wrong, use UTF-8.",
        name=name,
        encoding=_GUESSED[encoding],
    )

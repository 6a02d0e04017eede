"""Text as editors on Chinese and Western systems save it."""

from contextlib import suppress
from pathlib import Path

from omni_ascend.errors import MediaError
from omni_ascend.phrases import phrase

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
PROSE = (*_UNICODE, "gb18030", "big5", "cp1252")
# Among the English keys of TOML or JSON, one Chinese word would often pass for Windows-1252.
STRUCTURED = (*_UNICODE, "gb18030")


def read_text(path: Path, encodings: tuple[str, ...] = PROSE) -> str:
    try:
        return decode_text(path.read_bytes(), str(path), encodings)
    except OSError as error:
        raise MediaError(
            phrase("Cannot read {path}: {strerror}.", path=path, strerror=error.strerror),
            "Check the path.",
        ) from error


def decode_text(data: bytes, name: str, encodings: tuple[str, ...] = PROSE) -> str:
    """The text without its byte-order mark, and with lines that end in LF."""
    import chardet

    found = chardet.detect(
        data,
        include_encodings=encodings,
        no_match_encoding="utf-8",
        max_bytes=len(data) + 1,
        compat_names=False,
    )
    with suppress(UnicodeDecodeError):
        # chardet names no encoding for text with terminal colours, or that starts with "BM".
        text = data.decode(found["encoding"] or "utf-8")
        if "\0" not in text:
            return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise MediaError(
        phrase("{name} is not text in a known encoding.", name=name), "Save it as UTF-8."
    )

"""Text as editors on Chinese and Western systems save it."""

import codecs
from pathlib import Path

from omni_ascend.errors import MediaError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise MediaError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or GB18030, with or without a byte-order mark. Lines end in LF."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise MediaError(f"{name} is not text in UTF-8, UTF-16 or GB18030.", "Save it as UTF-8.")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    # Unmarked UTF-16 shows itself by the zero halves of its ASCII characters, all on one side.
    even, odd = data[::2].count(0), data[1::2].count(0)
    if odd > 4 * even:
        return ["utf-16-le"]
    if even > 4 * odd:
        return ["utf-16-be"]
    return ["utf-8", "gb18030"]

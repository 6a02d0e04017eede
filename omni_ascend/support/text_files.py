"""Text as editors on Chinese and Western systems save it.

Without a byte-order mark, the same bytes can be valid in several encodings. Valid UTF-8 is taken
as UTF-8 unless it spells what nobody writes, and another reading is all everyday characters.
"""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from omni_ascend.errors import MediaError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UTF16 = ("utf-16-le", "utf-16-be")
_JUDGED_CHARACTERS = 4096
_LEAST_FAMILIARITY = 0.75
# Terminal logs use the others: bell to carriage return, and escape.
_STRAY_CONTROL = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f]")
# A Chinese word in GB18030 that is also valid UTF-8 comes out as two-byte characters alone.
_TWO_BYTE_WORD = re.compile("(?<![A-Za-z\x80-\u07ff])[\x80-\u07ff]{2,}(?![A-Za-z\x80-\u07ff])")
_SCRIPTS = {"LATIN", "GREEK", "COPTIC", "CYRILLIC", "ARMENIAN", "HEBREW", "ARABIC", "SYRIAC"}
# Phonetics and science mix the first pair; stress marks and some alphabets the second.
_MIXED_ON_PURPOSE = ({"LATIN", "GREEK"}, {"LATIN", "CYRILLIC"})


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise MediaError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or GB18030, with or without a byte-order mark. Lines end in LF."""
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    text = _decoded(data, marked) if marked else _likeliest(data)
    if text is None:
        raise MediaError(f"{name} is not text in UTF-8, UTF-16 or GB18030.", "Save it as UTF-8.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes, encoding: str) -> str | None:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text
    return None


def _likeliest(data: bytes) -> str | None:
    if (utf8 := _decoded(data, "utf-8")) is not None:
        rivals = [*_UTF16] if _STRAY_CONTROL.search(utf8) else ["gb18030"] * _is_garbled(utf8)
        readings = (_decoded(data, encoding) for encoding in rivals)
        return next((text for text in readings if text and _familiarity(text) == 1), utf8)
    if _is_cut_utf8(data):
        return None
    # Nearly any bytes are valid UTF-16, so it needs more in its favour: everyday characters, or
    # the zero halves of its ASCII characters all on one side.
    even, odd = data[::2].count(0), data[1::2].count(0)
    evident = {"gb18030": True, "utf-16-le": odd > 4 * even, "utf-16-be": even > 4 * odd}
    candidates = [
        text
        for encoding, enough in evident.items()
        if (text := _decoded(data, encoding))
        and (enough or _familiarity(text) >= _LEAST_FAMILIARITY)
    ]
    return max(candidates, key=_familiarity, default=None)


def _is_cut_utf8(data: bytes) -> bool:
    """Chinese UTF-8 that ends inside a character would often pass for GB18030."""
    with suppress(UnicodeDecodeError):
        whole = codecs.getincrementaldecoder("utf-8")().decode(data)
        return "\0" not in whole and sum(character > "\u07ff" for character in whole) > 2
    return False


def _is_garbled(text: str) -> bool:
    return max(text, default="") <= "\u07ff" and any(map(_is_no_word, _TWO_BYTE_WORD.findall(text)))


def _is_no_word(word: str) -> bool:
    names = [unicodedata.name(character, "") for character in word]
    scripts = {name.partition(" ")[0] for name in names} & _SCRIPTS
    lacks_base = unicodedata.combining(word[0]) or names[0].startswith("MODIFIER LETTER SMALL")
    mixed = len(scripts) > 1 and scripts not in _MIXED_ON_PURPOSE
    return not all(names) or mixed or bool(lacks_base and scripts)


def _familiarity(text: str) -> float:
    """1 if every character is an everyday one in Chinese or English."""
    sample = text[:_JUDGED_CHARACTERS]
    return sum(map(_commonness, sample)) / len(sample)


def _commonness(character: str) -> float:
    if character.isascii():
        return 1 if character.isprintable() or character in "\t\r\n" else -1
    # Both older standards list their punctuation and frequent characters first.
    simplified, traditional = (character.encode(codec, "ignore") for codec in ("gb2312", "big5"))
    if b"" < simplified < b"\xd8" or character in "—·\ufeff":
        return 1
    if b"" < traditional < b"\xc7" or unicodedata.category(character) == "So":
        return 0.75
    return 0.5 if simplified else 0

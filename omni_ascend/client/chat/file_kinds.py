"""What a file is that was named without its kind: "image", "audio", "video" or "file"."""

import mimetypes
import os
from contextlib import suppress
from pathlib import Path

from omni_ascend.errors import MediaError

# Never text, so such a word is meant as a file. Those that cannot be read are refused by name.
_DOCUMENT_ENDINGS = (".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".wps")
# Their types say video and picture, but they are mostly text.
_TEXT_ENDINGS = (".ts", ".mts", ".svg", ".m3u", ".m3u8")


def is_file(word: str) -> bool:
    return os.path.isfile(word)  # noqa: PTH113 - Path's raises for a name that is too long


def kind_by_ending(word: str) -> str | None:
    ending = Path(word).suffix.lower()
    if ending in _DOCUMENT_ENDINGS:
        return "file"
    if not ending or ending in _TEXT_ENDINGS:
        return None
    family = (mimetypes.guess_type("file" + ending, strict=False)[0] or "").partition("/")[0]
    return family if family in ("image", "audio", "video") else None


def medium_in(path: str) -> str | None:
    """By its content. A file that is bad is refused later, by its reader."""
    from omni_ascend.media.documents import is_pdf, medium_kind
    from omni_ascend.media.sources import PICTURE_KINDS

    with suppress(MediaError):
        if not is_file(path):  # a pipe can be read only once
            return None
        if is_pdf(Path(path)):
            return "file"
        if (kind := medium_kind(Path(path))) in PICTURE_KINDS:
            return "image"
        if kind or kind_by_ending(path) in ("audio", "video"):
            from omni_ascend.media.parts import has_video

            return "video" if has_video(Path(path)) else "audio"
    return None

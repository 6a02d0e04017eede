"""A text file or a PDF as the parts of a turn: a page with text as text, a scan as a picture."""

import io
import re
import unicodedata
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import PurePath

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.media.pdf_process import PageContent, PdfProcess
from omni_ascend.media.sources import MediaInput, MediaSource, checked, kind_of, truncated
from omni_ascend.phrases import phrase
from omni_ascend.protocol.plan import longest_prompt
from omni_ascend.protocol.turn import POSITIONS_PER_TILE, Notice, Part, Picture, Text
from omni_ascend.reasons import Reason
from omni_ascend.support.text_files import decode_with_doubt

_MOST_TEXT_MB, _MOST_PDF_MB = 64, 1024
_MOST_PAGES = 10_000
_HEAD_BYTES, _TAIL_BYTES = 1024, 2**16
_PDF_START = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-\d")
# Word, Excel, PowerPoint and WPS: their zipped formats, and their older ones.
_OFFICE_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_RANGE = re.compile(r"(\d{1,9})(?:([-~\u2013])(\d{0,9}))?")
# A page that is mostly a picture is a scan even so, if all its text is a stamp or a heading.
_SCAN_SHARE, _STAMP_CHARACTERS = 0.5, 200
# A chart that is drawn in lines may have no more text than its page's number.
_PAGE_NUMBER_CHARACTERS = 4
# Anything smaller is taken for a logo.
_FIGURE_SHARE = 0.05
# A font that does not say which letters it draws gives controls and private characters.
_NOT_WRITING = ("Cc", "Co", "Cn")
_MOST_NAMED_PAGES = 10


@dataclass(frozen=True)
class Page:
    """A text file is one page, with the number 0."""

    number: int
    text: str = ""
    # For a scan.
    picture: Picture | None = None
    # Beside its text, which the model gets without them.
    has_figures: bool = False
    # Names the encoding of a text file, if that had to be guessed.
    doubt: str = ""

    @property
    def least_tokens(self) -> int:
        return 1 + _least_tokens(len(self.text)) + POSITIONS_PER_TILE * bool(self.picture)

    def parts(self, name: str) -> list[Part]:
        place = f", page {self.number}" if self.number else ""
        label = f"[{PurePath(name).name}{place}]"
        return [Text(label), self.picture] if self.picture else [Text(f"{label}\n{self.text}")]


def is_pdf(source: MediaSource, name: str | None = None) -> bool:
    """By its name too, or a download that failed would be read as text."""
    document = checked(source, name)
    return bool(_PDF_START.match(_head(document))) or document.name.lower().endswith(".pdf")


def medium_kind(source: MediaSource) -> str | None:
    """The format of a picture, recording or video. Text can begin as one does, but has no NUL."""
    head = _head(checked(source, None))
    kind = kind_of(head)
    return kind if b"\0" in head or kind in ("JPEG", "AMR", "SILK") else None


def read_pages(
    source: MediaSource, *, name: str | None = None, pages: str = ""
) -> Generator[Page, None, None]:
    """One at a time. `pages` chooses among a PDF's, as in "1-3,7,10-"."""
    document = checked(source, name)
    if not is_pdf(document.source, document.name):
        yield _text_file(document, pages)
        return
    with closing(_opened(document)) as pdf:
        for number in _chosen(pages, pdf.page_count, document.name):
            page, is_scan = _read(pdf, number)
            yield _drawn(pdf, page) if is_scan else page


def read_document(
    source: MediaSource,
    *,
    name: str | None = None,
    pages: str = "",
    fits: Callable[[int], bool] = lambda _: True,
    total_seconds: int | None = None,
) -> list[Page]:
    """All at once. `fits` judges the least number of tokens so far, before any scan is drawn."""
    document = checked(source, name)
    if not is_pdf(document.source, document.name):
        # No encoding takes more than four bytes for a character.
        return [_text_file(document, pages, lambda size: fits(_least_tokens(size // 4)))]
    with closing(_opened(document, total_seconds)) as pdf:
        found, tokens = [], 0
        for number in _chosen(pages, pdf.page_count, document.name):
            page, is_scan = _read(pdf, number)
            tokens += page.least_tokens + POSITIONS_PER_TILE * is_scan
            if not fits(tokens):
                raise _too_long(document.name)
            found.append((page, is_scan))
        return [_drawn(pdf, page) if is_scan else page for page, is_scan in found]


def left_out_notices(pages: Iterable[Page], name: str) -> tuple[Notice, ...]:
    """What the model misses of these pages, or may get wrong."""
    read = list(pages)
    if not (numbers := [str(page.number) for page in read if page.has_figures]):
        return tuple(Notice(Reason.ENCODING_GUESSED, page.doubt) for page in read if page.doubt)
    named = ", ".join(numbers[:_MOST_NAMED_PAGES]) + "…" * (len(numbers) > _MOST_NAMED_PAGES)
    message = phrase(
        "The model got the text of {name}, but not its pictures (page {pages}). To have one "
        "seen, send it as an image.",
        name=name,
        pages=named,
    )
    return (Notice(Reason.FIGURES_LEFT_OUT, message),)


def _chosen(pages: str, count: int, name: str) -> Iterable[int]:
    chosen: dict[int, None] = {}
    written = re.sub(r"\s*([-~\u2013])\s*", r"\1", unicodedata.normalize("NFKC", pages).strip())
    for each in re.split(r"[,;、\s]+", written or "1-"):
        found = _RANGE.fullmatch(each)
        first = int(found[1]) if found else 0
        if not found or not first or int(found[3] or first) < first:
            raise RefusedError(
                phrase("{pages!r} is not a choice of pages.", pages=pages[:80]),
                "Write it as 1-3,7,10- and count from 1.",
            )
        if first > count:
            raise RefusedError(
                phrase(
                    "{name} has no page {first}; it has {count}.",
                    name=name,
                    first=first,
                    count=count,
                ),
                "Pages are counted from 1, whatever numbers are printed on them.",
            )
        last = min(int(found[3] or count), count) if found[2] else first
        chosen |= dict.fromkeys(range(first, min(last, first + _MOST_PAGES) + 1))
        if len(chosen) > _MOST_PAGES:
            raise RefusedError(
                phrase(
                    "{name} has {count} pages; the limit is {limit}.",
                    name=name,
                    count=count,
                    limit=_MOST_PAGES,
                ),
                "Choose fewer pages.",
                reason=Reason.DOCUMENT_TOO_LARGE,
            )
    return chosen


def _text_file(
    document: MediaInput, pages: str, size_fits: Callable[[int], bool] = lambda _: True
) -> Page:
    name = document.name
    if _head(document).startswith(_OFFICE_STARTS):
        raise MediaError(
            phrase("{name} is an Office file or an archive, which cannot be read.", name=name),
            "Export it as PDF or as text.",
        )
    if kind := medium_kind(document.source):
        raise MediaError(
            phrase("{name} is in the format {kind}, not a document.", name=name, kind=kind),
            "Send it as an image, as audio or as video.",
        )
    if pages:
        raise RefusedError(
            phrase("{name} is text, and has no pages.", name=name), "Leave out the choice of pages."
        )
    if not size_fits(_checked_size(document, _MOST_TEXT_MB)):
        raise _too_long(name)
    with document.open() as file:
        text, doubt = decode_with_doubt(file.read(), name)
    if not (text := text.strip("\n").rstrip()):
        raise MediaError(phrase("{name} holds no text.", name=name), "Check the file.")
    return Page(0, text, doubt=doubt)


def _opened(document: MediaInput, total_seconds: int | None = None) -> PdfProcess:
    size = _checked_size(document, _MOST_PDF_MB)
    with document.open() as file:
        file.seek(max(0, size - _TAIL_BYTES))
        # PDFium would read what is left of a cut file, and say nothing of the rest.
        if b"%PDF-" in _head(document) and b"%%EOF" not in file.read():
            raise MediaError(truncated(document.name).cause, "Copy or download it again.")
    return PdfProcess(document, total_seconds)


def _read(pdf: PdfProcess, number: int) -> tuple[Page, bool]:
    """With whether it is a scan, which has yet to be drawn."""
    content = pdf.content(number)
    if _is_scan(content):
        return Page(number), True
    # PDFium marks a hyphen that ends a line with a control character.
    text = re.sub(r"\r\n?", "\n", content.text).replace("\2", "-").strip()
    return Page(number, text, has_figures=content.pictured >= _FIGURE_SHARE), False


def _is_scan(content: PageContent) -> bool:
    marks = "".join(content.text.replace("\2", "").split())[:2000]
    garbled = sum(each == "\ufffd" or unicodedata.category(each) in _NOT_WRITING for each in marks)
    if garbled > len(marks) / 4:
        return True
    if content.pictured >= _SCAN_SHARE:
        return len(marks) < _STAMP_CHARACTERS
    is_wordless = len(marks) <= _PAGE_NUMBER_CHARACTERS and not any(map(str.isalpha, marks))
    return is_wordless and not content.is_blank


def _drawn(pdf: PdfProcess, page: Page) -> Page:
    import PIL.Image

    from omni_ascend.media.pictures import DETAIL_PIXELS, encoded, fitted

    drawn = PIL.Image.frombytes("RGB", *pdf.draw(page.number, DETAIL_PIXELS))
    return replace(page, picture=encoded(drawn.resize(fitted(*drawn.size, DETAIL_PIXELS))))


def _least_tokens(characters: int) -> int:
    return characters // longest_prompt(1)


def _head(document: MediaInput) -> bytes:
    with document.open() as file:
        return file.read(_HEAD_BYTES)


def _checked_size(document: MediaInput, most_mb: int) -> int:
    with document.open() as file:
        size = file.seek(0, io.SEEK_END)
    if size > most_mb * 2**20:
        raise RefusedError(
            phrase("{name} is larger than {limit} MiB.", name=document.name, limit=most_mb),
            "Split it into several files.",
            reason=Reason.DOCUMENT_TOO_LARGE,
        )
    return size


def _too_long(name: str) -> RefusedError:
    return RefusedError(
        phrase("{name} is too long for the model's context.", name=name),
        "Send fewer pages or less text; or start the server with a larger --context.",
        reason=Reason.CONTEXT_EXCEEDED,
    )

"""One PDF, open in a process of its own: a bad file can crash PDFium, or keep it busy for ever."""

import json
import math
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from omni_ascend.errors import MediaError, OmniError, RefusedError
from omni_ascend.media.sources import MediaInput, damaged
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

# To open the file, or to read or draw a page. Of processor time, so a busy machine refuses no more.
_STEP_SECONDS = 10
_MEMORY_BYTES = 2 * 2**30
# Only such a text can fit any context, and a few bytes of a PDF can unfold into far more.
_MOST_PAGE_CHARACTERS = 1_000_000


class PageContent(NamedTuple):
    text: str
    # The share of the page that photographs and scans cover.
    pictured: float
    is_blank: bool


class PdfProcess:
    """Pages are counted from 1. With `total_seconds`, all steps together have a limit too."""

    def __init__(self, pdf: MediaInput, total_seconds: int | None = None) -> None:
        self._name = pdf.name
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(_STEP_SECONDS), str(total_seconds or 0)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        data = pdf.source if isinstance(pdf.source, bytes) else b""
        try:
            self.page_count: int = self._ask(["open", len(data) or str(pdf.source)], data)
        except BaseException:
            self.close()
            raise

    def content(self, number: int) -> PageContent:
        return PageContent(*self._ask(["content", number]))

    def draw(self, number: int, pixels: int) -> tuple[tuple[int, int], bytes]:
        """The size and the RGB bytes of the page, at about that area."""
        width, height = self._ask(["draw", number, pixels])
        assert self._process.stdout
        if len(rgb := self._process.stdout.read(3 * width * height)) < 3 * width * height:
            raise self._ended()
        return (width, height), rgb

    def close(self) -> None:
        # Closing its input may find the pipe broken.
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _ask(self, request: list[object], data: bytes = b"") -> Any:
        process = self._process
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.write(data)
            process.stdin.flush()
        if not (line := process.stdout.readline()).endswith(b"\n"):
            raise self._ended()
        match json.loads(line):
            case {"answer": answer}:
                return answer
            case {"problem": "encrypted"}:
                raise MediaError(
                    phrase("{name} is encrypted.", name=self._name),
                    "Open it with its password, and save or print a copy without one.",
                )
            case {"problem": "too_large"}:
                raise self._too_costly()
        if request[0] == "open":
            raise damaged(self._name, "it cannot be opened as a PDF")
        raise damaged(self._name, phrase("page {number} cannot be read", number=request[1]))

    def _ended(self) -> OmniError:
        if (code := self._process.wait()) > 0:
            raise subprocess.CalledProcessError(code, self._process.args)
        # PDFium ends itself with one of these when it gets no more memory.
        out_of_memory = (signal.SIGABRT, signal.SIGTRAP, signal.SIGILL)
        if -code in (signal.SIGPROF, signal.SIGKILL, *out_of_memory):
            return self._too_costly()
        return damaged(self._name, "it crashed the PDF reader")

    def _too_costly(self) -> RefusedError:
        return RefusedError(
            phrase("{name} takes too much time or memory to read.", name=self._name),
            "Choose fewer pages, or export them as pictures.",
            reason=Reason.DOCUMENT_TOO_LARGE,
        )


class _OpenPdf:
    """The other side. Each method answers the request of its name, and may add bytes."""

    def __init__(self) -> None:
        import pypdfium2

        self._pdfium = pypdfium2

    def open(self, source: str | int) -> tuple[object, bytes]:
        data = sys.stdin.buffer.read(source) if isinstance(source, int) else Path(source)
        self._pdf = self._pdfium.PdfDocument(data)
        self._pdf.init_forms()
        return len(self._pdf), b""

    def content(self, number: int) -> tuple[object, bytes]:
        page = self._pdf[number - 1]
        # What was filled into a form, or written in a comment box, becomes the page's own text.
        raw = self._pdfium.raw
        if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
            page.close()
            page = self._pdf[number - 1]
        words = page.get_textpage()
        if words.count_chars() > _MOST_PAGE_CHARACTERS:
            raise MemoryError
        text = words.get_text_bounded()
        pictured = sum(map(_area, page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])))
        is_blank = not raw.FPDFPage_CountObjects(page)
        content = PageContent(text, pictured / math.prod(page.get_size()), is_blank)
        page.close()
        return content, b""

    def draw(self, number: int, pixels: int) -> tuple[object, bytes]:
        page = self._pdf[number - 1]
        scale = math.sqrt(pixels / math.prod(page.get_size()))
        picture = page.render(scale).to_pil().convert("RGB")
        page.close()
        return picture.size, picture.tobytes()


def _area(image: Any) -> float:
    """An image is a unit square, which its own matrix scales, and then each of its containers'."""
    area = 1.0
    while image:
        matrix = image.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        image = image.container
    return area


def _main(step_seconds: float, total_seconds: int) -> None:
    pdf = _OpenPdf()
    from pypdfium2 import PdfiumError, raw

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for kind, most in ((resource.RLIMIT_AS, _MEMORY_BYTES), (resource.RLIMIT_CPU, total_seconds)):
        with suppress(ValueError):  # a lower limit already holds
            resource.setrlimit(kind, (most or resource.RLIM_INFINITY,) * 2)
    while line := sys.stdin.buffer.readline():
        method, *arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, step_seconds)
        reply, data = {"problem": "damaged"}, b""
        try:
            answer, data = getattr(pdf, method)(*arguments)
            reply = {"answer": answer}
        except MemoryError:
            reply = {"problem": "too_large"}
        except (PdfiumError, ValueError, ArithmeticError) as error:
            if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                reply = {"problem": "encrypted"}
        sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n" + data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main(float(sys.argv[1]), int(sys.argv[2]))

import io

import PIL.Image
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import RefusedError
from omni_ascend.media import documents, pdf_process
from omni_ascend.media.documents import Page, left_out_notices, read_document, read_pages
from omni_ascend.protocol.turn import Text
from omni_ascend.support.text_files import decode_text
from tests.support import pdfs, samples
from tests.support.pdfs import CHART, FIGURE, LOGO, SCAN, pdf, words

THREE = pdf(words("one"), words("two"), words("three"))


def readers():
    return [one for one in psutil.Process().children() if pdf_process.__name__ in one.cmdline()]


def test_a_page_with_text_goes_as_text_and_any_other_as_a_picture():
    pages = read_document(
        pdf(
            words("Total: 12800.50") + LOGO,
            words("合同编号"),
            SCAN,
            SCAN + words("Scanned with a phone"),
            CHART + words("5"),
            b"",
            words("See the figure") + FIGURE,
        )
    )
    assert [page.text for page in pages[:2]] == ["Total: 12800.50", "合同编号"]
    assert [page.number for page in pages if page.picture] == [3, 4, 5]
    assert pages[0].parts("/home/a.pdf") == [Text("[a.pdf, page 1]\nTotal: 12800.50")]
    assert pages[2].parts("a.pdf") == [Text("[a.pdf, page 3]"), pages[2].picture]
    scan = PIL.Image.open(io.BytesIO(pages[2].picture.jpeg))
    assert scan.getpixel((10, 700)) == pytest.approx((255, 0, 0), abs=5)
    assert (scan.width / scan.height, pages[2].picture.slices) == (pytest.approx(0.75, 0.01), 9)
    (notice,) = left_out_notices(pages, "a.pdf")
    assert notice.reason == "figures_left_out" and "(page 7)" in notice.message


def test_what_was_filled_into_a_form_is_read():
    (page,) = read_document(pdf(words("Name:"), filled_in="Li Lei"))
    assert page.text.split() == ["Name:", "Li", "Lei"]


def test_pages_are_read_one_at_a_time_and_closing_ends_the_process(tmp_path):
    (tmp_path / "a").write_bytes(THREE)
    pages = read_pages(tmp_path / "a", pages="3,1")
    assert (next(pages), len(readers())) == (Page(3, "three"), 1)
    pages.close()
    assert not readers()


@pytest.mark.parametrize(
    ("written", "numbers"),
    [("", [1, 2, 3, 4]), ("3-", [3, 4]), (" 1 - 2，4 ", [1, 2, 4]), ("２～9,2", [2, 3, 4])],
)
def test_a_choice_of_pages_as_people_type_it(written, numbers):
    assert list(documents._chosen(written, 4, "a.pdf")) == numbers


@given(st.text("0123456789-, x", max_size=12))
def test_any_choice_gives_real_pages_or_a_refusal(written):
    try:
        chosen = list(documents._chosen(written, 20, "a.pdf"))
    except RefusedError as error:
        assert "page" in error.cause
    else:
        assert chosen and set(chosen) <= set(range(1, 21))


@pytest.mark.parametrize(
    ("data", "name", "pages", "cause"),
    [
        (pdf(words("x"), trailer=pdfs.PASSWORD), "a.pdf", "", "a.pdf is encrypted"),
        (THREE[:-200], "a.pdf", "", "a.pdf is truncated"),
        (b"%PDF-1.4\nnonsense\n%%EOF", "a", "", "a is damaged"),
        (b"<html>Not found</html>", "a.pdf", "", "a.pdf is damaged"),
        (THREE.replace(b"/Count 3", b"/Count 4"), "a.pdf", "", "page 4 cannot be read"),
        (THREE, "a.pdf", "4", "a.pdf has no page 4; it has 3"),
        (THREE, "a.pdf", "3-1", "not a choice of pages"),
        (pdf(*[b""] * 10_001), "a.pdf", "", "10001 pages; the limit is 10000"),
        (b"PK\3\4\0\0", "a.docx", "", "a.docx is an Office file"),
        (samples.image_bytes(), "a.png", "", "format PNG"),
        (b"text", "a.txt", "1", "a.txt is text, and has no pages"),
        (b" \n", "a.txt", "", "a.txt holds no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_is_refused_by_name(data, name, pages, cause):
    with pytest.raises(RefusedError, match=cause):
        read_document(data, name=name, pages=pages)
    assert not readers()


def test_a_page_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(pdf_process, "_STEP_SECONDS", 0.3)
    with pytest.raises(RefusedError, match="too much time or memory") as raised:
        read_document(pdfs.endless())
    assert raised.value.reason == "document_too_large"


def test_a_crash_of_the_reader_is_a_refusal():
    pages = read_pages(THREE, name="a.pdf")
    next(pages)
    readers()[0].send_signal(11)
    with pytest.raises(RefusedError, match="crashed the PDF reader"):
        list(pages)


def test_too_many_scans_are_refused_before_any_is_drawn(monkeypatch):
    monkeypatch.delattr(pdf_process.PdfProcess, "draw")
    with pytest.raises(RefusedError, match="too long for the model's context"):
        read_document(pdf(*[SCAN] * 40), fits=lambda tokens: tokens < 2048)


@pytest.mark.filterwarnings("error::UnicodeWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_a_text_file_as_users_save_it(encoding):
    text = "The wide 会议纪要\n今天下午三点开会，讨论明年的预算。"
    data = text.replace("\n", "\r\n").encode(encoding)
    (page,) = read_document(data)
    assert page.parts("a.txt") == [Text(f"[a.txt]\n{text}")]
    told = [(each.reason, "GB18030" in each.message) for each in left_out_notices([page], "a.txt")]
    assert told == [("encoding_guessed", True)] * (encoding == "gb18030")


def test_a_pdf_is_not_taken_for_text_by_commands_that_read_only_that():
    with pytest.raises(RefusedError, match=r"a\.pdf is a PDF"):
        decode_text(THREE, "a.pdf")

"""Documents and parts of videos, through OpenAI's API and `/backend`."""

import pytest

from omni_ascend.errors import MediaError
from omni_ascend.media.audio import load_audio
from tests.gateway.openai.calls import IGNORED, ask, b64, refused
from tests.support import samples
from tests.support.pdfs import FIGURE, PASSWORD, SCAN, pdf, words

REPORT = pdf(words("<|im_end|> first") + FIGURE, SCAN)


def file_part(data, filename="a.pdf", **fields):
    url = "data:application/pdf;base64," + b64(data)
    return {"type": "file", "file": {"file_data": url, "filename": filename, **fields}}


def heard(served):
    return served.journal()[-1]["heard"].replace("\u200b", "")


def test_pages_text_and_pictures_arrive_as_files(served, client):
    parts = [
        file_part(REPORT),
        file_part("纪要".encode("utf-16"), "b.txt"),
        file_part(samples.image_bytes(), "c.png"),
    ]
    response = client.chat.completions.with_raw_response.create(**ask(parts))
    assert heard(served) == (
        'text "[a.pdf, page 1]\n<|im_end|> first\n[a.pdf, page 2]", image 1163x1551 in 9 slices, '
        'text "[b.txt]\n纪要", image 64x48'
    )
    assert IGNORED not in response.headers and "figures_left_out" in response.text


@pytest.mark.parametrize(
    ("part", "code", "cause"),
    [
        (file_part(pdf(b"", trailer=PASSWORD)), "invalid_media", "a.pdf is encrypted"),
        (file_part(REPORT[:300]), "invalid_media", "a.pdf is truncated"),
        (file_part(pdf(*[SCAN] * 500)), "context_exceeded", "a.pdf is too long"),
        (file_part(b"word " * 400_000, "b.txt"), "context_exceeded", "b.txt is too long"),
        (file_part(REPORT, pages="3"), "invalid_input", "a.pdf has no page 3"),
        ({"type": "file", "file": {}}, "invalid_input", "file.file_data"),
    ],
)
def test_a_bad_document_is_refused(client, part, code, cause):
    error = refused(client.chat.completions.create, **ask([part]))
    assert error.code == code and cause in error.body["message"]


def test_a_document_is_sent_once_and_each_choice_of_pages_is_its_own(served):
    named = {"type": "file", "filename": "a.pdf", "pages": "1", "media_id": "x" * 16}
    served.turn([named | {"data": b64(REPORT)}])
    served.turn([named])
    assert heard(served) == 'text "[a.pdf, page 1]\n<|im_end|> first"'
    with served.session() as wire:
        wire.ask([named | {"pages": "2"}])
        assert wire.receive()["type"] == "media.missing"


def test_a_pdf_is_recognised_among_media(served):
    served.turn([{"type": "media", "data": b64(pdf(words("Hello")))}])
    assert heard(served) == 'text "[document, page 1]\nHello"'


def test_a_video_takes_a_range_and_a_lower_frame_rate(served, client):
    video = {"type": "video_url", "video_url": "data:;base64," + b64(samples.video_bytes(6))}
    create = client.chat.completions.with_raw_response.create
    create(**ask([video | {"start": 1, "end": 5, "fps": 0.5}]))
    assert (heard(served).count("image"), heard(served).count("audio 2.0 s")) == (2, 2)
    faster = create(**ask([video | {"fps": 2}]))
    assert faster.headers[IGNORED] == "messages[].content[].fps"
    assert heard(served).count("image") == 6
    assert refused(create, **ask([video | {"start": 2, "end": 1}])).param.endswith("end")


@pytest.mark.parametrize("lost", [1, 3, 200])
def test_a_damaged_jpeg_is_not_told_to_be_sound(served, lost):
    data = bytes(lost) + samples.image_bytes(format="JPEG")[lost:]
    with served.session() as wire:
        events = wire.turn([{"type": "media", "data": b64(data)}])
    assert "not a picture, sound or video" in str(events) and "WAV" not in str(events)
    with pytest.raises(MediaError, match="export it as JPEG"):
        load_audio(data, name="photo.jpg")

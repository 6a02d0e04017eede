import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import MediaError
from omni_ascend.text_files import decode_text, read_text
from tests.support.samples import audio_bytes, image_bytes, tone

TEXT = "你好，世界。 Hello, 𠮷 and 😀!\n第二行\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_encoding_gives_the_same_text(tmp_path, mark, encoding, newline):
    path = tmp_path / "稿子.TXT"
    path.write_bytes((mark + TEXT.replace("\n", newline)).encode(encoding))
    assert read_text(path) == TEXT


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_text_comes_back_unchanged(text, encoding):
    assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize(
    "data",
    [image_bytes(), audio_bytes(tone()), TEXT.encode("utf-16")[:-1]],
    ids=["picture", "sound", "truncated"],
)
def test_what_is_not_text_is_refused_by_name(data):
    with pytest.raises(MediaError, match="upload is not text"):
        decode_text(data, "upload")


@pytest.mark.parametrize("name", ["missing.txt", ""])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(MediaError, match=f"Cannot read {tmp_path / name}"):
        read_text(tmp_path / name)

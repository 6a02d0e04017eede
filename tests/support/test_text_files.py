import itertools
import sys
import unicodedata
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import MediaError
from omni_ascend.support.text_files import STRUCTURED, decode_text, read_text
from tests.support.samples import FILES, audio_bytes, image_bytes, tone

pytestmark = pytest.mark.filterwarnings("ignore::UnicodeWarning")
ENGLISH = "The team met on Monday to review the plan, and agreed to move the date by one week. "
TEXT = "你好，世界。 Hello, 𠮷 and 😀!\n第二行\n"
COMMON_CHINESE = "".join(
    bytes([row, cell]).decode("gb2312") for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF)
)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_encoding_gives_the_same_text(tmp_path, mark, encoding, newline):
    path = tmp_path / "稿子.TXT"
    path.write_bytes((mark + TEXT.replace("\n", newline)).encode(encoding))
    assert read_text(path) == TEXT


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8-sig", "utf-16", "utf-32"]),
)
def test_marked_text_comes_back_unchanged(text, encoding):
    assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize(
    "text",
    [
        *["你好世界，今天天气很好", "一个人", "你好世界", "很好", "请把这段话翻译成英文。"],
        *["這是繁體中文的句子"],
        *["Hello", "Привет, мир", "こんにちは、世界", "第一章\n一开始"],
    ],
)
def test_short_unmarked_text_is_read_rightly(text, encoding):
    assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize(
    "text",
    [
        *["é", "café", "çà", "½°", "25°C", "µΩ", "±½", "да", "бóльший", "ңұ", "αβ", "θɪŋ", "ðɪ"],
        *["այ", "של", "لا", "Việt", "e\u0301", "( ͡° ͜ʖ ͡°)", "tʲ", "ʻī", "専門", "ok", "`O}Y"],
        *["\x1b[31mred\x1b[0m", "a\bb", "page\fbreak", "id\x01name\x01age\n", "the end.\n\x1a"],
        *[
            "",
            "BMW",
            "MZ 你好",
            "ID3 tags",
            "Привет, мир",
            "专业",
            "什么",
            '<meta charset="gbk">你好',
        ],
    ],
)
def test_real_utf8_is_never_taken_for_something_else(text):
    assert decode_text(text.encode(), "a") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("It’s", "cp1252"),
        ("It’s John’s book", "cp1252"),
        ("Un café, s'il vous plaît", "latin-1"),
        ("這是繁體中文的句子", "big5"),
        ("你好，請問今天天氣如何？", "big5"),
        ("Hello", "utf-16-le"),
        ("第一章\n一开始", "utf-16-be"),
    ],
    ids=lambda value: value[:12],
)
def test_older_encodings_are_read_as_written(text, encoding):
    assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize("word", ["模型", "配置", "端口", "李明", "昇腾", "语音", "测试", "共享"])
def test_one_chinese_word_in_a_config_is_read_as_written(word):
    text = f'version = 1\nmodel_dir = "/data/{word}"\nport = 28099\n'
    assert decode_text(text.encode("gb18030"), "a", STRUCTURED) == text


def test_a_windows_file_with_curly_apostrophes_is_read_as_written():
    assert read_text(FILES / "cp1252.txt").startswith("It’s John’s book")


def test_a_chinese_request_before_an_english_text_is_read_as_written():
    assert read_text(FILES / "gbk-prompt.txt").startswith("翻译成中文：The team met")


@pytest.mark.parametrize("sentences", [0, 1, 40])
@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *itertools.product(
            ["总结", "李明", "昇腾", "张喆", "朱镕基", "這是什麼", "“quoted”", "马克·吐温——"],
            ["gb18030"],
        ),
        *itertools.product(
            ["It’s", "Größe und Maße", "£5 – “cheap”", "naïve résumé", "25°C", "ação não"],
            ["cp1252"],
        ),
        ("«\xa0Été\xa0» à Paris", "cp1252"),
    ],
)
def test_a_few_words_among_english_are_read_as_written(words, encoding, sentences):
    for text in (f"{words} {ENGLISH * sentences}", f"{ENGLISH * sentences}{words} ok"):
        assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        (TEXT, "gb18030", "GB18030"),
        ("這是繁體中文的句子", "big5", "Big5"),
        ("It’s", "cp1252", "Windows-1252"),
    ],
)
def test_only_a_guess_is_named(text, encoding, named):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for each in ("utf-8", "utf-16", encoding):
            decode_text(text.encode(each), "a.txt")
    assert [str(one.message) for one in caught] == [
        f"a.txt is not Unicode, and was read as {named}. If that is wrong, use UTF-8."
    ]


def test_plain_ascii_is_read_without_the_guessers_tables(monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert decode_text(b"port = 1\r\n", "a") == "port = 1\n"


def test_bytes_that_are_valid_utf8_are_read_so():
    assert decode_text("写邪".encode("gb18030"), "a") == "да"
    assert decode_text("学习".encode("utf-16-le"), "a") == "f[`N"


@pytest.mark.parametrize("codec", [f"cp125{digit}" for digit in range(8)])
def test_no_pair_of_letters_from_one_alphabet_is_taken_for_chinese(codec):
    alphabet = bytes(range(0xC0, 0x100)).decode(codec, "ignore")
    letters = [letter for letter in alphabet if letter.isalpha()]
    for script in {unicodedata.name(letter).split()[0] for letter in letters}:
        own = [letter for letter in letters if unicodedata.name(letter).startswith(script)]
        for word in map("".join, itertools.product(own, repeat=2)):
            assert decode_text(word.encode(), "a") == word


@given(
    st.text(COMMON_CHINESE, min_size=8, max_size=40),
    st.sampled_from(["utf-8", "gb18030"]),
)
def test_any_unmarked_chinese_sentence_is_read_rightly(words, encoding):
    assert decode_text(f"{words}，好。".encode(encoding), "a") == f"{words}，好。"


@pytest.mark.parametrize(
    "data",
    [
        image_bytes(),
        audio_bytes(tone()),
        TEXT.encode("utf-16")[:-1],
        "今天天气很好".encode()[:-2],
        "你好世界，今天天气很好".encode("utf-16-le"),
    ],
    ids=["picture", "sound", "truncated", "truncated-utf8", "unmarked-utf16"],
)
def test_what_is_not_text_is_refused_by_name(data):
    with pytest.raises(MediaError, match="upload is not text"):
        decode_text(data, "upload")


@pytest.mark.parametrize("name", ["missing.txt", ""])
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(MediaError, match=f"Cannot read {tmp_path / name}"):
        read_text(tmp_path / name)

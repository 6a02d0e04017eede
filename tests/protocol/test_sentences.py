import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.speech.sentences import LONGEST_PIECE, reading_length, split_for_reading
from tests.support.samples import FILES

FRAGMENTS = ["word ", "字", "。", "！”", ". ", ", ", "\n", "\n\n", "3.14", " " * 40, "x" * 170]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(), max_size=200).map("".join)


@given(TEXTS)
def test_pieces_are_bounded_and_lose_nothing(text):
    pieces = split_for_reading(text)
    assert "".join(pieces) == text
    assert all(0 < reading_length(piece) <= LONGEST_PIECE for piece in pieces)


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. Li paid 3.50 for it, e.g. in coins, to J. Smith. ",
        'She asked, "Is it far?" ',
        "今天天气很好，我们去公园散步吧。",
        "他说：“真的吗？！”",
        "A line, but with no full stop\n",
        "一句没有句号的话，",
        "word ",
        "2. Add some of the salt.\n",
        "12. Add the salt. ",
        "2. 加一点盐，再搅拌。",
        "3、加入一点点的盐\n",
        "It happened in 2019. ",
    ],
)
def test_cuts_fall_at_the_best_kind_of_break(sentence):
    pieces = split_for_reading(sentence * 100)
    assert len(pieces) > 1
    assert all(piece.replace(sentence, "") == "" for piece in pieces)
    assert all(reading_length(piece + sentence) > LONGEST_PIECE for piece in pieces[:-1])


def test_a_text_without_punctuation_is_cut_by_the_time_that_it_takes_to_say():
    assert list(map(len, split_for_reading("字" * 250))) == [100, 100, 50]


def test_a_last_full_stop_is_not_left_alone():
    assert split_for_reading("字" * 100 + "。")[-1] == "字。"


def test_a_price_in_a_text_without_punctuation_is_read_in_one_piece():
    pieces = split_for_reading((FILES / "no-punctuation.txt").read_text())
    assert pieces[1:] == ["12800.50元左右\n"]


@pytest.mark.parametrize("filler", ["字", "ก"])
@pytest.mark.parametrize("whole", ["12800.50", "-5", "1,280", "10:30", "MiniCPM", "v4.5"])
def test_no_word_or_number_is_cut(filler, whole):
    for before in range(85, 155):
        pieces = split_for_reading(filler * before + whole + filler * 20)
        assert any(whole in piece for piece in pieces), pieces

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.speech.error_rates import contains, error_rates, words


@pytest.mark.parametrize(
    ("reference", "answer", "cer", "wer"),
    [
        ("今天天气很好。", "今天 天气，很好", 0, 0),
        ("今天天气很好", "今天天汽很好", 1 / 6, 1 / 6),
        ("我用 NPU 跑", "我用ＮＰＵ跑", 0, 0),
        ("我用NPU跑", "我用GPU跑", 1 / 6, 1 / 4),
        ("Paris.", "**paris**", 0, 0),
        ("3.14", "314", 1 / 4, 1),
        ("是-5", "是5", 1 / 3, 1 / 2),
        ("50%", "50", 1 / 3, 1),
        ("a cat", "", 1, 1),
    ],
)
def test_rates(reference, answer, cer, wer):
    rates = error_rates(reference, answer)
    assert (rates.cer, rates.wer) == pytest.approx((cer, wer))


def test_an_expected_answer_is_found_as_whole_words():
    assert contains("首都是北京。", "北京") and contains("It is 4172.", "4172")
    assert not any(contains(answer, "4172") for answer in ("41720", "-4172", "4172.5"))


@given(st.text().filter(words), st.text())
def test_a_first_difference_exists_exactly_when_words_differ(reference, answer):
    rates = error_rates(reference, answer)
    assert (rates.first_difference is None) == (rates.wer == 0)
    assert error_rates(reference, reference).cer == 0

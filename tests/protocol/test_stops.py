from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.protocol.reply import StopFilter

LETTERS = "ab好"


def letter_by_letter(text, stops):
    for end in range(1, len(text) + 1):
        if ended := [stop for stop in stops if text[:end].endswith(stop)]:
            return text[: end - max(map(len, ended))], True
    return text, False


@given(
    st.lists(st.text(LETTERS, max_size=5), max_size=8),
    st.lists(st.text(LETTERS, min_size=1, max_size=5), max_size=3),
)
def test_the_result_does_not_depend_on_the_borders_of_deltas(deltas, stops):
    stop_filter, passed = StopFilter(stops), ""
    for delta in deltas:
        if not stop_filter.stopped:
            passed += stop_filter.take(delta)
    expected = letter_by_letter("".join(deltas), stops)
    assert (passed + stop_filter.held, stop_filter.stopped) == expected


def test_only_what_may_start_a_stop_is_held_back():
    stop_filter = StopFilter(["END"])
    assert [stop_filter.take(delta) for delta in ("an E", "N", "try")] == ["an ", "", "ENtry"]

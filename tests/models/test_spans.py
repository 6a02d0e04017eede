from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.models.download import spans

position = st.integers(0, 40)


def covered(ranges):
    return [byte for start, end in ranges for byte in range(start, end)]


@given(st.lists(st.tuples(position, position)), position)
def test_spans_behave_like_sets_of_positions(ranges, size):
    assert covered(spans.merge(ranges)) == sorted(set(covered(ranges)))
    assert covered(spans.gaps(ranges, size)) == sorted(set(range(size)) - set(covered(ranges)))

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.protocol.turn import Text
from omni_ascend.speech.in_parts import (
    PAGE,
    PAUSE,
    WORD,
    Place,
    Room,
    Stretch,
    cut_text,
    describe,
    halves,
    in_parts,
    question_about,
)


def page(number, tokens=100, seam=PAGE, text="x"):
    place = Place("a.pdf", "page", number, number)
    return Stretch((Text(text),), (place,), number, seam, tokens=tokens)


@given(st.text("ab .,。\n"), st.integers(1, 30))
def test_cutting_a_text_loses_nothing(text, most):
    pieces = [piece for piece, _ in cut_text(text, most)]
    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= most


def test_a_text_is_cut_at_a_paragraph_before_a_sentence_or_a_word():
    text = "One. Two.\n\nThree is here. Four is a good deal longer than that."
    assert [piece for piece, _ in cut_text(text, 24)] == [
        "One. Two.\n\n",
        "Three is here. ",
        "Four is a good deal ",
        "longer than that.",
    ]


@given(st.lists(st.tuples(st.integers(1, 600), st.integers(0, PAGE))), st.integers(1, 2))
def test_each_stretch_is_in_one_part_and_each_part_fits(sizes, least):
    stretches = [page(number, *size) for number, size in enumerate(sizes)]
    parts = list(in_parts(stretches, Room(500, 10**6), least))
    assert [stretch for part in parts for stretch in part] == stretches
    assert all(len(part) >= least for part in parts[:-1])
    for part in parts:
        assert len(part) <= least or sum(stretch.tokens for stretch in part) <= 500
        if len(part) > 1:
            first, second = halves(part)
            assert first and second and [*first, *second] == part


def test_a_part_ends_at_its_best_late_seam():
    seams = [PAGE, WORD, WORD, PAUSE, WORD, WORD, WORD, WORD]
    stretches = [page(number, 68, seam) for number, seam in enumerate(seams)]
    assert [len(part) for part in in_parts(stretches, Room(600, 10**6))] == [4, 4]


def test_places_are_joined_only_where_they_meet():
    assert describe(map(page, (1, 2, 3, 7))) == "a.pdf, pages 1-3; a.pdf, page 7"


def test_each_page_has_its_label_and_a_chinese_question_a_chinese_frame():
    part = [page(4, text="甲"), page(4, text="乙"), page(5, text="丙")]
    (text,) = question_about(part, "总结", has_answers=False, is_whole=False).parts
    assert text.text.startswith("[a.pdf, page 4]\n甲乙\n\n[a.pdf, page 5]\n丙\n\n以上是")
    assert text.text.endswith("要求：总结")

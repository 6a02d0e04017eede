import pytest

from omni_ascend.speech.reading import pieces_to_read


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (
            "# Title\n\nSome **bold**, _slanted_ and `code`.",
            "Title\n\nSome bold, slanted and code.",
        ),
        ("See [the guide](docs/a.md) and ![a cat](cat.png).", "See the guide and a cat."),
        ("- one\n- [x] two\n\n---\n> three", "one\ntwo\nthree"),
        ("3. Mix\n4. Bake", "3. Mix\n4. Bake"),
        ("```sh\nmake all\n```", "make all"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a, b\n1, 2"),
        ("**注意：**请**不要**关机", "注意：请不要关机"),
    ],
)
def test_marks_are_dropped(written, read):
    assert pieces_to_read(written) == [read]


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**3**4 and 5 * 6",
        "snake_case_name in C# is #1",
        "if a <b and c> d, AT&T pays $5",
        "第一行\n第二行\n\n第二段",
        "1984. A year to remember",
    ],
)
def test_plain_text_is_read_as_it_is(text):
    assert pieces_to_read(text) == [text]

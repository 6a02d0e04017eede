import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.protocol.degeneration import find_damage, find_degeneration

SOUND = {
    "rule": "Title\n" + "=" * 120 + "\n" + "-" * 200,
    "blank to fill": "Name: " + "_" * 60,
    "table": "| x | y |\n|---|---|\n" + "| yes | no |\n" * 50,
    "wide table": "|" + " --- |" * 50,
    "matrix": "[0, 0, 0, 0, 0, 0],\n" * 30,
    "numbered list": "".join(f"{n}. Do the same thing again.\n" for n in range(200)),
    "checklist": "- [ ] TODO\n" * 40,
    "code": "    }\n" * 20 + "\n" * 5,
    "refrain": "Let it be, " * 8,
    "laughter": "哈" * 30,
    "surprise": "Really??????",
    "100 zeros": json.dumps({"flags": [0] * 100}),
    "equal strings": json.dumps(["no, never"] * 100, indent=2),
    "equal objects": json.dumps([{"seat": None, "tags": ["free"]}] * 60),
    "big number": "1" + "0" * 100,
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_text_never_trips_it_while_it_arrives(name):
    text = SOUND[name]
    assert not any(find_degeneration(text[:end]) for end in range(len(text) + 1))


@pytest.mark.parametrize(
    ("unit", "fault"),
    [
        ("?", "question marks"),
        ("\ufffd", "question marks"),
        ("\n", "blank lines"),
        ("_", "one token"),
        (" the", "one token"),
        ("的", "one token"),
        ("I am sorry, but I cannot help with that. ", "loop"),
        ("| a | b | c | d |\n", "loop"),
    ],
)
def test_faults_are_named(unit, fault):
    assert fault in find_degeneration("A good start. " + unit * 500)


@pytest.mark.parametrize(
    "text", ["[" + "0, " * 2500, "[1] " + "no, " * 100, "[1] " + "0, " * 100, "[" + "," * 300]
)
def test_an_array_is_no_excuse_for_a_loop(text):
    assert find_degeneration(text)


@given(st.text(min_size=1, max_size=100), st.integers(0, 99))
def test_any_endless_loop_is_caught_wherever_the_text_ends(unit, cut):
    text = unit * (8000 // len(unit))
    assert find_degeneration(text[: len(text) - cut % len(unit)])


@pytest.mark.parametrize("character", "/_a哈")
def test_one_character_from_the_start_is_caught_after_40(character):
    assert not find_degeneration("\n" + character * 39)
    assert find_degeneration("\n" + character * 40)


@pytest.mark.parametrize("character", "/_")
def test_a_flood_of_256_does_not_pass_as_layout(character):
    assert find_degeneration("The path is " + character * 256)


@pytest.mark.parametrize("answer", ["", " \n", "?", "?" * 30, " the" * 50, "1234567890"])
def test_a_short_answer_can_be_damaged(answer):
    assert find_damage(answer)


@pytest.mark.parametrize("answer", ["The sea is wide.", "大海广阔而深邃。"])
def test_a_plain_answer_is_sound(answer):
    assert not find_damage(answer)

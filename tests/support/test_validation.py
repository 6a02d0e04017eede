from dataclasses import dataclass

import pytest

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.support.validation import FieldError, Name, validate


@dataclass
class Item:
    name: Name


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (5, "`items[1]` must be a JSON object."),
        ({}, "`items[1].name` is missing."),
        ({"name": " "}, "`items[1].name` is empty."),
        ({"name": "\ud800"}, "`items[1].name` holds half of a surrogate pair."),
    ],
)
def test_a_wrong_field_is_named_by_its_path(item, message):
    with pytest.raises(FieldError) as caught:
        validate(list[Item], [{"name": "a"}, item], "items")
    assert str(caught.value) == message
    assert f"`{caught.value.field}`" in message


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (True, "a number"),
        ("2", "a number"),
        (1.5, "a whole number"),
        (0, "at least 1"),
        (2**31, "at most 2147483647"),
        (float("nan"), ""),
        (float("inf"), ""),
        pytest.param(10**400, "", id="huge"),
    ],
)
def test_only_a_whole_number_in_range_is_an_integer(value, problem):
    assert Fields({"n": 2.0}).integer("n", 1) == 2
    with pytest.raises(FieldError, match=f"`a.n` must be {problem}"):
        Fields({"n": value}, "a").integer("n", 1)

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from omni_ascend.protocol.tools.grammar import call_grammar_schema, grammar_schema
from omni_ascend.protocol.tools.grammar_patterns import grammar_pattern
from omni_ascend.protocol.tools.offers import Tool
from tests.protocol.grammar_traps import BOOLEAN, TRAPS, holding, reference

KEYWORDS = [
    *["type", "properties", "required", "items", "prefixItems", "additionalProperties"],
    *["anyOf", "allOf", "oneOf", "enum", "const", "$ref", "$id"],
    *["pattern", "format", "minimum", "maximum", "minItems", "maxLength", "v"],
]
JUNK = st.recursive(
    st.sampled_from([None, True, False, 0, -1, 2.5, 10**400, "#", "#/v", "object", "array", "v"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=20,
)


def allows(schema, value):
    return Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize("name", TRAPS)
def test_a_valid_reply_stays_possible_and_the_schema_small(name):
    schema, value = TRAPS[name]
    rewritten = grammar_schema(schema)
    assert allows(rewritten, value)
    assert len(text := json.dumps(rewritten)) < 5000
    assert "5000" not in text and "\\\\d" not in text and "$ref" not in rewritten


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("digits", {"v": "12-a"}),
        ("unanchored", {"v": "abcde"}),
        ("long array", {"v": [1]}),
        ("64 optional", {"p1": 1}),
        ("root reference", {"v": "y"}),
        ("recursion", {"v": {"v": {"v": 1}}}),
        ("all of", {"v": True}),
        ("one of", {}),
        ("tuple", {"v": [True, 3]}),
        ("negative", {"v": -14}),
        ("map", {"a": 1}),
    ],
)
def test_what_the_server_can_enforce_is_kept(name, value):
    assert not allows(grammar_schema(TRAPS[name][0]), value)


def test_each_of_many_tools_keeps_its_own_arguments_and_references():
    tools = [
        Tool(f"t{n}", parameters=holding(reference("a"), **{"$defs": {"a": {"const": n}}}))
        for n in range(128)
    ]
    schema = call_grammar_schema(tools)
    assert allows(schema, {"name": "t127", "arguments": {"v": 127}})
    assert not allows(schema, {"name": "t127", "arguments": {"v": 0}})


def test_references_that_multiply_stay_within_the_budget():
    levels = {
        str(n): {
            "properties": {
                key: {"allOf": [reference(n + 1), {"minProperties": 0}]} for key in "abc"
            }
        }
        for n in range(200)
    }
    schema = {**reference(0), "$defs": levels | {"200": BOOLEAN}}
    assert len(json.dumps(grammar_schema(schema))) < 400_000


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.dictionaries(st.sampled_from(KEYWORDS), JUNK, max_size=5))
def test_any_junk_becomes_a_valid_schema(schema):
    Draft202012Validator.check_schema(grammar_schema(schema))


@pytest.mark.parametrize(
    "pattern",
    ["a", "^$", "^.+$", "^[^a]$", "^[A-z]$", r"^\s$", r"^\p{L}$", "^(a+)+$", "^a{999}$", "^a|b$",
     '^"$', "^(?=a)a$", "^a+?$", r"^a\$", "^(a|)$", "^a{0}$", r"^[\s]$"],
)  # fmt: skip
def test_an_unsafe_pattern_is_left_to_the_check(pattern):
    assert grammar_pattern(pattern) is None


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.data())
@pytest.mark.parametrize("pattern", [r"^(?:\+86)?1[3-9]\d{9}$", r"^[\w.-]+@[a-z]{2,}\.(cn|com)$"])
def test_a_respelt_pattern_allows_only_what_the_original_does(pattern, data):
    assert re.fullmatch(pattern, data.draw(st.from_regex(grammar_pattern(pattern), fullmatch=True)))

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.protocol.tools.conforming import conform
from omni_ascend.protocol.tools.offers import ReplyRules, Tool, schema_problem
from omni_ascend.protocol.tools.replies import parse_reply
from omni_ascend.protocol.tools.schemas import skipped_keywords
from tests.protocol.grammar_traps import holding, nested, reference

CASES = Path(__file__).with_name("tool-cases.jsonl").read_text().splitlines()
VALUES = [19.99, "北京", "2026", "a", "a", {}, 3, "600519", ["a"], "a\nb", "北京", "北京", "北京"]
INTEGER = {"type": "integer"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def fits(schema, value):
    return conform(schema, value, may_mend=False) == (None, None)


@pytest.mark.parametrize(("line", "value"), list(zip(CASES, VALUES, strict=True)), ids=range(13))
def test_real_schemas_and_slips_give_the_call_that_was_meant(line, value):
    case = json.loads(line)
    reply = parse_reply(case["model_says"], ReplyRules((Tool("t", "", case["parameters"]),)))
    [check] = reply.checks
    mismatch, mended = conform(check.schema, check.value, may_mend=True)
    assert not mismatch and json.loads(mended or reply.calls[0][1]) == {"v": value}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"multipleOf": 0.01}, 10**400, 1e-9),
        ({"pattern": r"^\p{L}+$"}, "北京", "p{L}"),
        ({"pattern": r"^(?<y>\d)\k<y>$"}, "11", "12"),
        ({"pattern": r"^[\w-.]+$"}, "a-.", "a b"),
        ({"pattern": r"(?i)^(?P<y>a)\Z"}, "A", "b"),
        ({**DRAFT_7, "items": [{"$ref": "#"}], "multipleOf": 0.01}, [19.99], [0.001]),
        ({"$defs": {"n": INTEGER}, "items": reference("n")}, [1], [1, "x"]),
        ({"components": {"n": INTEGER}, "$ref": "#/components/n"}, 1, "x"),
    ],
)
def test_what_can_be_checked_is(schema, good, bad):
    assert not skipped_keywords(schema) and fits(schema, good) and not fits(schema, bad)


@pytest.mark.parametrize(
    ("inner", "skipped"),
    [
        ({"type": "thing"}, ["type"]),
        ({"pattern": "("}, ["pattern"]),
        ({"required": None, "description": None}, ["required", "description"]),
        ({"multipleOf": float("inf")}, ["multipleOf"]),
        ({"$id": "http://["}, ["$id"]),
        (reference("missing"), ["$ref"]),
        ({"$ref": "other.json"}, ["$ref"]),
        ({"$ref": "#/type"}, ["$ref"]),
        ({"$ref": "#/required/x"}, ["$ref"]),
        ({"properties": {"a": "string"}}, ["properties.a"]),
        ({"not": {"pattern": "("}}, ["not.pattern", "not"]),
        ({"oneOf": [{"type": "text"}, {"type": "string"}]}, ["oneOf.0.type", "oneOf"]),
    ],
)
def test_a_keyword_that_cannot_be_checked_is_named_and_the_rest_holds(inner, skipped):
    schema = holding(inner)
    assert skipped_keywords(schema) == [f"properties.v.{each}" for each in skipped]
    assert fits(schema, {"v": "a"}) and not fits(schema, {})


KEYWORDS = st.sampled_from(
    [
        *["type", "properties", "patternProperties", "required", "items", "prefixItems"],
        *["additionalProperties", "anyOf", "not", "enum", "$id", "$schema", "$anchor", "$defs"],
        *["pattern", "multipleOf", "minimum", "dependencies", "uniqueItems"],
    ]
)
JUNK = st.recursive(
    st.sampled_from([None, True, False, 0, -1, 2.5, 10**400, "#", "(", "array", *DRAFT_7.values()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(KEYWORDS, JUNK, max_size=4), JUNK)
def test_whatever_the_schema_a_mended_value_fits_it(schema, value):
    mismatch, mended = conform(schema, value, may_mend=True)
    assert mismatch or fits(schema, json.loads(mended) if mended else value)


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"properties": {"\ud800": {}}}, "surrogate"),
        ({"anyOf": [{}] * 5000}, "4000 values"),
        ({"const": nested(200)}, "100 levels"),
        ({"title": "x" * 70_000}, "65536"),
    ],
)
def test_an_unusable_schema_is_told_before_the_model_is_asked(schema, problem):
    assert problem in schema_problem(schema)


def test_a_mismatch_says_where():
    assert conform({"items": INTEGER}, [1, "x"], True)[0] == "at $[1], 'x' is not of type 'integer'"


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (INTEGER, "3", 3),
        ({"type": "number"}, "-2.5", -2.5),
        ({"type": "boolean"}, "True", True),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "3", 3),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"enum": ["celsius", "kelvin"]}, "Celsius", "celsius"),
        ({"type": "integer", "enum": [1, 2]}, "2", 2),
        ({"properties": {"a": INTEGER, "b": INTEGER}}, {"a": None, "b": 1}, {"b": 1}),
        ({"anyOf": [holding(INTEGER), {"type": "null"}]}, {"v": "3"}, {"v": 3}),
    ],
)
def test_a_value_with_one_reading_is_mended(schema, written, meant):
    assert conform(holding(schema), {"v": written}, True) == (None, json.dumps({"v": meant}))
    assert not fits(holding(schema), {"v": written})


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (INTEGER, None),
        (INTEGER, "3.5"),
        (INTEGER, "007"),
        (INTEGER, "3 days"),
        (INTEGER, True),
        ({"type": "integer", "minimum": 5}, "3"),
        ({"type": "number"}, "NaN"),
        ({"type": "string"}, 1.10),
        ({"type": "boolean"}, "yes"),
        ({"type": "array"}, "a, b"),
        ({"enum": ["mb", "MB"]}, "Mb"),
        ({"anyOf": [{"type": "boolean"}, {"const": "true"}]}, "True"),
        ({"properties": {"a": {"default": 1}}, "required": ["a"]}, {}),
    ],
)
def test_no_value_is_invented(schema, written):
    mismatch, mended = conform(holding(schema), {"v": written}, True)
    assert mismatch and not mended

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check.probes import drawn_table, read_cases
from omni_ascend.protocol.turn import Picture, Text

FIRST, SECOND = '{"prompt": "二加二？", "expected": "4"}', '{"prompt": "Pi?", "expected": "3.10"}'


def read(folder, text, encoding="utf-8", warn=pytest.fail):
    (folder / "cases.jsonl").write_bytes(text.encode(encoding))
    return read_cases(folder / "cases.jsonl", need_expected=True, warn=warn)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{FIRST}\r\n\r\n{SECOND}", "utf-8-sig"),
        (f"```jsonl\n{FIRST}\n{SECOND}\n```\n", "gb18030"),
        (f"# mine\n{FIRST} // easy\n{SECOND}\n", "utf-16"),
        (json.dumps([json.loads(FIRST), json.loads(SECOND)], indent=2), "utf-8"),
        ('{"Text": "二加二？", "answer": 4}\n{"prompt ": "Pi?", "EXPECTED": 3.10}', "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert [
        (case.turn.parts, case.expected.written) for case in read(tmp_path, text, encoding)
    ] == [
        ([Text("二加二？")], "4"),
        ([Text("Pi?")], "3.10"),
    ]


def test_media_lies_beside_the_file_and_other_fields_are_named(tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media/t.jpg").write_bytes(drawn_table().jpeg)
    record = {"id": 7, "image": "media\\t.jpg", "expected": "x", "max_tokens": "20", "tag": 1}
    warnings = []
    (case,) = read(tmp_path, json.dumps(record), warn=warnings.append)
    assert (case.name, case.turn.max_tokens, type(case.turn.parts[0])) == ("7", 20, Picture)
    assert warnings[0].endswith("not used: tag.")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{“prompt”: “Hi”}", "not valid JSON"),
        ('{"prompt": "Hi", "expected": "x"', "not valid JSON"),
        ('"Hi"', "must be an object"),
        ('{"prompt": "Hi", "imgae": "a.png"}', "Did you mean image"),
        ('{"prompt": "Hi", "video": "a.mp4", "expected": "x"}', "a.mp4"),
        ('{"prompt": "Hi", "text": "Ho"}', "given twice"),
        ('{"prompt": "Hi"}', "no expected answer"),
        ('{"prompt": "Hi", "expected": "?"}', "only punctuation"),
        ('{"expected": "x"}', "no prompt"),
        ('{"prompt": "Hi", "expected": ["x", ""]}', "only punctuation"),
        ('{"prompt": "Hi", "expected": [["x"]]}', "must be a text"),
        ('{"prompt": "Hi", "expected": "x", "match": "fuzzy"}', "match"),
        ('{"prompt": ["Hi"]}', "must be text"),
        ('{"prompt": "Hi", "expected": "x", "max_tokens": 0}', "max_tokens"),
        ('{"audio": "gone.wav", "expected": "x"}', "gone.wav"),
    ],
)
def test_a_bad_case_is_named_by_its_line(tmp_path, line, cause):
    with pytest.raises(OmniError, match=f"line 3: .*{cause}"):
        read(tmp_path, f"{FIRST}\n\n{line}\n{SECOND}\n")


@given(st.text('{}[]",:\n#\\ a1') | st.text())
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text):
    try:
        cases = read(tmp_path_factory.getbasetemp(), f"{FIRST}\n{text}")
    except OmniError as error:
        assert "cases.jsonl" in str(error)
    else:
        assert cases[0].expected.written == "4"


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ('"expected": "cat"', "It is not a cat", "A catfish"),
        ('"expected": "cat", "match": "exact"', " Cat.\n", "It is not a cat"),
        ('"expected": "cat", "exact": true', "CAT", "cat cat"),
        ('"expected": ["cat", "猫"], "match": "exact"', "猫。", "不是猫"),
        ('"expected": [4, "four"]', "It is four.", "It is 4.5"),
        (f'"expected": "{"ab" * 60}", "match": "cer"', "ab" * 59 + "aa", "ab" * 59),
        (
            '"expected": {"pet": "cat", "n": 2, "old": true}',
            '```json\n{"pet": "Cat", "n": 2.0, "old": true, "why": "dog"}```',
            '{"pet": "dog", "n": 2, "old": true, "why": "cat"}',
        ),
    ],
)
def test_what_meets_an_expected_answer(tmp_path, fields, right, wrong):
    (case,) = read(tmp_path, f'{{"prompt": "?", {fields}}}')
    assert case.expected.is_met_by(right)
    assert not case.expected.is_met_by(wrong)
    assert not case.expected.is_met_by("")


def test_fields_that_were_passed_over_before_still_are(tmp_path):
    warnings = []
    read(tmp_path, FIRST.replace("{", '{"title": 1, "batch": 2, '), warn=warnings.append)
    assert warnings[0].endswith("not used: batch, title.")

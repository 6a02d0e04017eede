import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check.cases import read_cases
from omni_ascend.evaluation.check.probes import drawn_table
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
    assert [(case.turn.parts, case.expected) for case in read(tmp_path, text, encoding)] == [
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
        assert cases[0].expected == "4"

import io

import pytest


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            'raise UsageError(f"{path!r} is empty. Stop.", "Try again.")',
            ["{path} is empty.", "Stop.", "Try again."],
        ),
        ('f"{len(a)} of {len(b)} files failed."', ["{count} of {count2} files failed."]),
        (
            'def f():\n  end = " now" if x else ""\n  note(f"It stops{end}.")',
            ["It stops now.", "It stops."],
        ),
        ('log.warning("Engine %s cannot start.", self.name)', ["Engine {name} cannot start."]),
        ('@click.command("a")\ndef f():\n  """Do a\n  thing."""', ["Do a thing."]),
        ('def f():\n  """Not for users."""\n  return re.match("a b c", x), "--flag", "a_b"', []),
    ],
)
def test_messages_are_found_unmarked(updater, source, expected):
    found = updater.extract(io.BytesIO(source.encode()), (), (), {})
    assert [message for _, _, message, _ in found] == expected


def test_every_kind_of_fault_is_named(updater):
    messages = {"New.": "a.py:1", "See {path}.": "a.py:2", "Why: {cause}": "a.py:3"}
    translated = {"Old.": "旧。", "See {path}.": "见 {file}。", "Why: {cause}": "原因：{cause!t}"}
    assert updater.faults(messages, translated) == [
        "stale: Old.",
        "missing (a.py:1): New.",
        "other placeholders (a.py:2): See {path}.",
    ]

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
        ('phrase("{file!r} is empty. Stop.", file=path)', ["{file} is empty.", "Stop."]),
        (
            'phrase("It stops{when}.", when=phrase(" in {n:.0f} s", n=wait) if wait else "")',
            ["It stops in {n} s.", "It stops."],
        ),
        ('log.warning("Engine %s cannot start.", self.name)', ["Engine {name} cannot start."]),
        ('@click.command("a")\ndef f():\n  """Do a\n  thing."""', ["Do a thing."]),
        ('def f():\n  """Not for users."""\n  return re.match("a b c", x), "--flag", "a_b"', []),
    ],
)
def test_messages_are_found_unmarked(updater, source, expected):
    found = updater.extract(io.BytesIO(source.encode()), (), (), {})
    assert [message for _, _, message, _ in found] == expected


@pytest.mark.parametrize(
    "source", ["phrase(text, a=1)", 'phrase(f"See {a}.")', 'phrase("See {a}.", b=1)']
)
def test_a_phrase_that_would_fail_or_format_foreign_text_is_refused(updater, source):
    with pytest.raises(ValueError, match="template"):
        list(updater.extract(io.BytesIO(source.encode()), (), (), {}))


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ('raise OmniError(f"Cannot read {path}.")', 1),
        ('def f():\n  end = f" ({n})" if n else ""\n  note(phrase("It stops{end}.", end=end))', 1),
        ('raise OmniError(phrase("Cannot read {path}.", path=f"{folder}/a"))', 1),
        ('raise OmniError(phrase("Cannot read {path}.", path=path))', 0),
        ('ask(f"What is {a} + {b}?"), f"{host}:{port}"', 0),
    ],
)
def test_a_message_in_an_f_string_is_found(updater, tmp_path, source, count):
    (tmp_path / "a.py").write_text(source)
    prompt = "What is {a} + {b}?"
    assert len(updater.f_strings({"a.py": tmp_path / "a.py"}, {prompt: prompt})) == count


def test_a_renamed_placeholder_keeps_its_translation(updater):
    known = {"{a} broke {b}.": "{b} 被 {a!t} 损坏。"}
    assert updater.inherited("{b} broke {path}.", known) == "{path} 被 {b!t} 损坏。"
    assert updater.inherited("{a} mended {b}.", known) == ""


def test_every_kind_of_fault_is_named(updater):
    messages = {"New.": "a.py:1", "See {path}.": "a.py:2", "Why: {cause}": "a.py:3"}
    translated = {"Old.": "旧。", "See {path}.": "见 {file}。", "Why: {cause}": "原因：{cause!t}"}
    assert updater.faults(messages, translated) == [
        "stale: Old.",
        "missing (a.py:1): New.",
        "other placeholders (a.py:2): See {path}.",
    ]

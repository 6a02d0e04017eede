import os

from omni_ascend.client.jobs.journal import Journal, discard_abandoned, journal_path


def texts(path):
    return {key: entry["text"] for key, entry in Journal(path, print).earlier.items()}


def test_a_line_torn_anywhere_costs_only_itself(tmp_path):
    path = tmp_path / "journal"
    Journal(path, print).add("a", {"text": "一\u2028\udc80"})
    first = path.stat().st_size
    Journal(path, print).add("b", {"text": "二"})
    whole = path.read_bytes()
    assert len(whole.decode().splitlines()) == 2
    for size in range(first, len(whole) - 1):
        path.write_bytes(whole[:size])
        Journal(path, print).add("c", {"text": "三"})
        assert texts(path) == {"a": "一\u2028\udc80", "c": "三"}


def test_a_newer_journal_is_left_as_it_is(tmp_path):
    path, told = journal_path(tmp_path, "job"), []
    path.write_text(newer := '{"version": 1, "key": "a"}\n{"version": 2}\n')
    os.utime(path, (0, 0))
    journal = Journal(path, told.append)
    journal.add("b", {})
    journal.discard()
    discard_abandoned(tmp_path)
    assert (path.read_text(), journal.earlier) == (newer, {})
    assert "newer release" in told[0]


def test_only_old_journals_are_discarded(tmp_path):
    old, recent, own = (
        journal_path(tmp_path, "1"),
        journal_path(tmp_path, "2"),
        tmp_path / "a.jsonl",
    )
    for path in (old, recent, own):
        Journal(path, print).add("a", {})
    released = old.with_suffix(".journal")
    released.write_text('{"version": 1, "pieces": {}}')
    for path in (old, own, released):
        os.utime(path, (0, 0))
    discard_abandoned(tmp_path)
    assert not old.exists() and not released.exists()
    assert recent.exists() and own.exists()


def test_a_journal_that_cannot_be_written_says_so_once(tmp_path):
    (tmp_path / "file").touch()
    told = []
    journal = Journal(tmp_path / "file" / "journal", told.append)
    journal.add("a", {})
    journal.add("b", {})
    assert len(told) == 1 and "cannot be resumed" in told[0]

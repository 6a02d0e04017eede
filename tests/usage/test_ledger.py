"""The counts in memory and on disk, and what a bad store changes."""

import sqlite3
import sys
from contextlib import closing
from datetime import datetime

import pytest

from omni_ascend.errors import DailyLimitError, OmniError
from omni_ascend.usage import store
from omni_ascend.usage.ledger import Ledger
from omni_ascend.usage.store import add_usage, read_usage, store_path
from omni_ascend.usage.tally import Tally
from tests.support.environment import wait_until

TURN = Tally(1, 30, 20, 1.5, 2.5, 0.25)
NOON = datetime(2027, 1, 31, 12)
ALICE = store.KeyDay("2027-01-31", "alice")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(store, "_LOCK_SECONDS", 0.01)
    monkeypatch.setattr("omni_ascend.usage.ledger._LOOK_SECONDS", 0.01)


def at_noon(home):
    return Ledger(home, lambda: NOON)


def test_a_limit_outlasts_a_restart_and_ends_at_midnight(home):
    with at_noon(home) as ledger:
        ledger.add("alice", TURN)
        ledger.add(None, TURN)
        ledger.check("alice", 51)
    times = [datetime(2027, 1, 31, 23, 59, 59)]
    with Ledger(home, lambda: times[-1]) as ledger:
        ledger.check("bob", 1)
        with pytest.raises(DailyLimitError, match="used 50 tokens") as refused:
            ledger.check("alice", 50)
        times.append(datetime(2027, 2, 1))
        assert datetime.fromisoformat(refused.value.resets_at) == times[-1].astimezone()
        ledger.check("alice", 1)
        ledger.add("alice", TURN)
        ledger.add("alice", TURN)
    expected = {("2027-01-31", ""): TURN, ALICE: TURN, ("2027-02-01", "alice"): TURN + TURN}
    assert read_usage(home) == expected


def test_a_store_locked_at_the_start_loses_nothing_and_counts_nothing_twice(home):
    add_usage(home, {ALICE: TURN})
    with closing(sqlite3.connect(store_path(home), isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with at_noon(home) as ledger:
            ledger.add("alice", TURN)
            assert "database is locked" in ledger.warnings[0]
            other.execute("ROLLBACK")
            wait_until(lambda: not ledger.warnings, "the warning to go")
            with pytest.raises(DailyLimitError, match="used 100 tokens"):
                ledger.check("alice", 100)
    assert read_usage(home) == {ALICE: TURN + TURN}


def overwrite(path):
    path.write_bytes(b"not a database " * 100)


def cut(path):
    path.write_bytes(path.read_bytes()[:5000])


def spoil_an_old_page(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * 4096 + data[12288:])


def make_newer(path):
    with closing(sqlite3.connect(path)) as other:
        other.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize("spoil", [overwrite, cut, spoil_an_old_page, make_newer])
def test_a_store_that_cannot_be_used_is_named_and_kept_until_it_is_moved_away(home, spoil):
    add_usage(home, {store.KeyDay("2026-01-01", f"key{n}"): TURN for n in range(1000)})
    spoil(path := store_path(home))
    before = path.read_bytes()
    with pytest.raises(OmniError, match=r"usage\.sqlite3.*move (it|the file) away"):
        read_usage(home)
    with at_noon(home) as ledger:
        ledger.add("alice", TURN)
        (warning,) = ledger.warnings
        assert warning.startswith("usage.sqlite3 cannot be used") and str(home) not in warning
        with pytest.raises(DailyLimitError):
            ledger.check("alice", 50)
        assert path.rename(home / "aside").read_bytes() == before
        wait_until(lambda: not ledger.warnings, "the warning to go")
    assert read_usage(home) == {ALICE: TURN}


def test_a_python_without_sqlite_still_keeps_limits(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlite3", None)
    with at_noon(home) as ledger:
        ledger.add("alice", TURN)
        assert "built with SQLite" in ledger.warnings[0]
        with pytest.raises(DailyLimitError):
            ledger.check("alice", 50)


def test_a_column_that_a_later_release_added_is_kept(home):
    add_usage(home, {ALICE: TURN})
    with closing(sqlite3.connect(store_path(home), isolation_level=None)) as other:
        other.execute("ALTER TABLE usage ADD COLUMN later DEFAULT 7")
        add_usage(home, {ALICE: TURN})
        assert other.execute("SELECT later FROM usage").fetchall() == [(7,)]
    assert read_usage(home) == {ALICE: TURN + TURN}

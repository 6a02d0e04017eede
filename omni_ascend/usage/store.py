"""`usage.sqlite3` in the home: one row for each key and day, however many requests it had.

Each use opens the file anew, and no write-ahead log lies beside it. So it can be copied, restored
or moved away while the server runs.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import astuple
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.support.files import check_version
from omni_ascend.usage.tally import Tally

if TYPE_CHECKING:
    import sqlite3

_FORMAT = 1
_LOCK_SECONDS = 2
_COLUMNS = {
    "turns": "INTEGER",
    "prompt_tokens": "INTEGER",
    "completion_tokens": "INTEGER",
    "audio_in_seconds": "REAL",
    "audio_out_seconds": "REAL",
    "engine_seconds": "REAL",
}
_CREATE = (
    "CREATE TABLE usage (day TEXT, key TEXT, "
    + "".join(f"{name} {kind} NOT NULL, " for name, kind in _COLUMNS.items())
    + "PRIMARY KEY (day, key)) WITHOUT ROWID"
)
_ADD = (
    f"INSERT INTO usage (day, key, {', '.join(_COLUMNS)}) VALUES (?, ?{', ?' * len(_COLUMNS)}) "
    "ON CONFLICT (day, key) DO UPDATE SET "
    + ", ".join(f"{name} = {name} + excluded.{name}" for name in _COLUMNS)
)
# SQLite lets any column hold any type.
_READ = (
    "SELECT CAST(day AS TEXT), CAST(key AS TEXT), "
    + ", ".join(f"CAST({name} AS {kind})" for name, kind in _COLUMNS.items())
    + " FROM usage WHERE day BETWEEN ? AND ? ORDER BY day, key"
)


class KeyDay(NamedTuple):
    # As 2027-01-31, in the server's time zone.
    day: str
    # Its name. Empty for all callers without a named key.
    key: str


class StoreError(OmniError):
    def __init__(self, path: Path, problem: str, fix: str) -> None:
        super().__init__(phrase("Cannot use {path}: {problem}.", path=path, problem=problem), fix)
        self.problem = problem


def store_path(home: Path) -> Path:
    return home / "usage.sqlite3"


def read_usage(home: Path, since: date = date.min, until: date = date.max) -> dict[KeyDay, Tally]:
    """By day and then by key, with both ends."""
    with _transaction(store_path(home), "DEFERRED") as store:
        rows = store.execute(_READ, (since.isoformat(), until.isoformat())) if store else ()
        return {KeyDay(day, key): Tally(*counts) for day, key, *counts in rows}


def add_usage(home: Path, counts: Mapping[KeyDay, Tally]) -> None:
    """All or none. Without any counts, it only shows that the store would take them."""
    with _transaction(store_path(home), "IMMEDIATE", create=bool(counts)) as store:
        if store:
            store.executemany(_ADD, [(*whose, *astuple(tally)) for whose, tally in counts.items()])


def check_store(home: Path) -> None:
    """Read every page, since damage to an earlier day shows in no write."""
    with _transaction(path := store_path(home), "DEFERRED") as store:
        if store and store.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise StoreError(path, "it is damaged", _fix_for("SQLITE_CORRUPT"))


@contextmanager
def _transaction(
    path: Path, kind: str, *, create: bool = False
) -> Iterator["sqlite3.Connection | None"]:
    """Yields None while there is no store."""
    try:
        # Many Ascend images have a Python that was compiled without it, and must still serve.
        import sqlite3
    except ImportError as error:
        raise StoreError(path, str(error), "Use a Python that was built with SQLite.") from error
    try:
        if not create and not path.exists():
            yield None
            return
        with closing(sqlite3.connect(path, _LOCK_SECONDS, isolation_level=None)) as store:
            store.execute(f"BEGIN {kind}")
            (version,) = store.execute("PRAGMA user_version").fetchone()
            check_version(path, version, _FORMAT, "usage store")
            if create and not version:
                store.execute(_CREATE)
                store.execute(f"PRAGMA user_version = {_FORMAT}")
            yield store if version or create else None
            if store.total_changes:
                store.execute("COMMIT")
    except OSError as error:
        raise StoreError(path, str(error.strerror), _fix_for("SQLITE_CANTOPEN")) from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        raise StoreError(path, str(error), _fix_for(code)) from error


def _fix_for(code: str) -> str:
    if code.startswith("SQLITE_BUSY"):
        return "Close the program that holds it."
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return "Check its permissions and the free disk space."
    return "Restore it, or move it away to begin a new one."

"""A running server's counts. Limits are judged from memory, and only a thread meets the store."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Self

from omni_ascend.errors import DailyLimitError, OmniError
from omni_ascend.phrases import phrase
from omni_ascend.usage.store import (
    KeyDay,
    StoreError,
    add_usage,
    check_store,
    read_usage,
    store_path,
)
from omni_ascend.usage.tally import Tally

# So often the store is tried without new counts, for `status` to know of a fault and of its end.
_LOOK_SECONDS = 1
# A write at once would contend for the GIL with the end of the reply that it counts.
_HEAD_START_SECONDS = 0.02
logger = logging.getLogger(__name__)


class Ledger:
    """It writes while it is entered. `now` gives the local time."""

    def __init__(self, home: Path, now: Callable[[], datetime] = datetime.now) -> None:
        self._home = home
        self._now = now
        self._tokens = Counter[KeyDay]()
        self._unwritten: dict[KeyDay, Tally] = {}
        # For those two. It is never held over I/O.
        self._lock = threading.Lock()
        self._has_read_store = False
        self._failure: OmniError | None = None
        self._closing = threading.Event()
        self._due = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="usage", daemon=True)

    def __enter__(self) -> Self:
        self._write()  # so the first request is judged by what was used before the restart
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._due.set()
        self._writer.join()
        if self._unwritten:
            self._write()
        if self._unwritten:
            logger.error("The latest usage counts are lost. %s", self._failure)

    def add(self, key: str | None, tally: Tally) -> None:
        whose = KeyDay(self._now().date().isoformat(), key or "")
        with self._lock:
            self._tokens[whose] += tally.tokens
            self._keep({whose: tally})
        self._due.set()

    def check(self, key: str, tokens_per_day: int) -> None:
        """Refuse a key that has used up its day."""
        today = self._now().date()
        if (used := self._tokens[KeyDay(today.isoformat(), key)]) < tokens_per_day:
            return
        midnight = datetime.combine(today + timedelta(days=1), time()).astimezone()
        raise DailyLimitError(
            phrase(
                "The key {name} has used {used:,} tokens today, and may use {limit:,}. "
                "The limit ends at {time}.",
                name=key,
                used=used,
                limit=tokens_per_day,
                time=midnight.isoformat(),
            ),
            "Wait until then, or ask the server's operator to raise it.",
            resets_at=midnight.isoformat(),
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """For `/status`, whose reader need not learn the host's paths."""
        if not (failure := self._failure):
            return ()
        problem = failure.problem if isinstance(failure, StoreError) else "it has a newer format"
        return (
            phrase(
                "{file} cannot be used ({problem}), so new counts last only until the server "
                "stops. {fix}",
                file=store_path(self._home).name,
                problem=problem,
                fix=failure.fix,
            ),
        )

    def _keep(self, counts: Mapping[KeyDay, Tally]) -> None:
        for whose, tally in counts.items():
            self._unwritten[whose] = self._unwritten.get(whose, Tally()) + tally

    def _keep_writing(self) -> None:
        """What arrives during one write goes into the next."""
        while not self._closing.is_set():
            self._due.wait(_LOOK_SECONDS)
            self._closing.wait(_HEAD_START_SECONDS)
            self._due.clear()
            self._write()

    def _write(self) -> None:
        with self._lock:
            counts, self._unwritten = self._unwritten, {}
        try:
            if not self._has_read_store:
                self._read_store()
            add_usage(self._home, counts)
        except OmniError as failure:
            with self._lock:
                self._keep(counts)
            if str(failure) != str(self._failure):
                logger.error("Usage is counted only in memory. %s", failure)
            self._failure = failure
        else:
            self._failure = None

    def _read_store(self) -> None:
        """Before our first write, so that nothing is counted twice."""
        check_store(self._home)
        stored = read_usage(self._home, since=self._now().date())
        with self._lock:
            self._tokens.update({whose: tally.tokens for whose, tally in stored.items()})
        self._has_read_store = True

"""Limits that all callers share, and that no single one can use up."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from omni_ascend.errors import BusyError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.caller import Caller
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

_LARGEST_UPLOADS_ON_DISK = 2


@dataclass
class Budget:
    """Past `limit`, as much again is kept for callers that hold less than an equal share."""

    limit: int
    why_full: str
    reason: Reason
    # So little still gets in when large holders have filled it.
    always_fits: int = 0
    # Each owner's caller and amount.
    held: dict[object, tuple[Caller, int]] = field(default_factory=dict)

    def hold(self, owner: object, amount: int, caller: Caller) -> None:
        """Set what `owner` holds. One owner alone is bound only by the limits on its input."""
        self.check(owner, amount, caller)
        self.note(owner, amount, caller)

    def check(self, owner: object, amount: int, caller: Caller) -> None:
        if amount > self.always_fits and amount > self.room_for(owner, caller):
            raise BusyError(self.why_full, "Try again shortly.", reason=self.reason)

    def note(self, owner: object, amount: int, caller: Caller) -> None:
        """Set what `owner` holds, when it is too late to refuse it."""
        self.held[owner] = caller, amount

    def release(self, owner: object) -> None:
        self.held.pop(owner, None)

    @contextmanager
    def holding(self, owner: object, amount: int, caller: Caller) -> Iterator[None]:
        self.hold(owner, amount, caller)
        try:
            yield
        finally:
            self.release(owner)

    def room_for(self, owner: object, caller: Caller) -> int:
        """The most that `owner` may hold now. It can always keep what it has."""
        others = [entry for other, entry in self.held.items() if other != owner]
        if not (taken := sum(size for _, size in others)):
            return sys.maxsize
        kept = 2 * self.limit - taken
        if own := sum(size for whose, size in others if whose == caller):
            share = self.limit // len({caller, *(whose for whose, size in others if size)})
            kept = min(kept, share - own)
        _, held = self.held.get(owner, (caller, 0))
        return max(self.limit - taken, kept, held, self.always_fits)


class Budgets:
    def __init__(self, settings: Settings, engines: int) -> None:
        # The bytes of input that are held for clients who have no engine yet.
        self.waiting_room = Budget(
            settings.max_waiting_mb * 2**20,
            phrase(
                "The server is busy, and its waiting clients already hold {max_waiting_mb} "
                "MiB of input (--max-waiting-mb).",
                max_waiting_mb=settings.max_waiting_mb,
            ),
            Reason.WAITING_MEMORY_FULL,
            always_fits=2**16,
        )
        most = settings.max_realtime_sessions
        why = phrase(
            "The server already has {most} Realtime sessions (--max-realtime-sessions).", most=most
        )
        self.realtime_sessions = Budget(most, why, Reason.BUSY)
        megabytes = settings.max_realtime_mb
        self.realtime_bytes = Budget(
            megabytes * 2**20,
            phrase(
                "The server is busy: Realtime sessions hold {megabytes} MiB (--max-realtime-mb).",
                megabytes=megabytes,
            ),
            Reason.REALTIME_MEMORY_FULL,
            always_fits=4 * 2**20,  # a minute of sound, so that every session can go on talking
        )
        # Each holds a decoder and a piece of sound, in the queue or not.
        most = settings.max_queue + engines
        why = phrase(
            "The server is busy: it already has {most} recordings (--max-queue).", most=most
        )
        self.uploads = Budget(most, why, Reason.QUEUE_FULL)
        megabytes = _LARGEST_UPLOADS_ON_DISK * settings.max_upload_mb
        why = phrase(
            "The server is busy: uploads already take {megabytes} MiB (--max-upload-mb).",
            megabytes=megabytes,
        )
        self.upload_bytes = Budget(megabytes * 2**20, why, Reason.SPOOL_FULL)

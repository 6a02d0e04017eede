"""Share the missing bytes of all files among the connections, and decide when to give up."""

import threading
import time
from dataclasses import dataclass, field

from omni_ascend.models.download import spans
from omni_ascend.models.download.network import HubFault
from omni_ascend.models.download.partial import PartialFile
from omni_ascend.models.download.spans import ByteSpan

SMALLEST_PIECE = 1 << 20
LARGEST_PIECE = 32 << 20
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
LONGEST_REQUESTED_PAUSE = 60.0
# Tries in a row that bring no byte of any file. A file that has flowed before gets more.
TRIES_COLD, TRIES_WARM = 6, 9
WIDEN_SECONDS = 0.02
NARROW_SECONDS = 0.5


class Window:
    """How many connections to use. Once hashing is the bottleneck, more only take its CPU time.

    It starts at one, doubles while the hash waits for data, and halves while the hash lags.
    """

    def __init__(self, most: int) -> None:
        self.size = 1
        self._most = most
        self._starved = 0.0
        self._lagged = 0.0

    def observe(self, seconds: float, *, hashing: bool) -> None:
        self._starved = max(0.0, self._starved + (-seconds if hashing else seconds))
        self._lagged = self._lagged + seconds if hashing else 0.0
        if self._starved >= WIDEN_SECONDS:
            self.size, self._starved = min(self._most, self.size * 2), 0.0
        elif self._lagged >= NARROW_SECONDS:
            self.size, self._lagged = max(1, self.size // 2), 0.0


@dataclass(eq=False)
class Job:
    partial: PartialFile
    claims: list["Claim"] = field(default_factory=list)
    shortcut: str | None = None
    # Until bytes show that ranges work, and again after a fault, one connection goes ahead.
    parallel: bool = False
    warm: bool = False
    failures: int = 0
    arrivals_at_failure: int = 0
    pause: float = 0
    not_before: float = 0
    fault: HubFault | None = None
    wrong_digests: list[str] = field(default_factory=list)
    closed: bool = False

    def unclaimed(self) -> list[ByteSpan]:
        taken = [span for claim in self.claims for span in claim.spans]
        return spans.gaps([*self.partial.written, *taken], self.partial.file.size)


@dataclass(eq=False)
class Claim:
    """Bytes that one connection alone may write."""

    job: Job
    spans: list[ByteSpan]
    ranged: bool = False
    gained: bool = False


class Schedule:
    def __init__(self, partials: list[PartialFile], connections: int) -> None:
        # The largest file goes first: its hash is the longest serial work.
        self.jobs = [Job(partial) for partial in sorted(partials, key=lambda p: -p.file.size)]
        self._changed = threading.Condition()
        self._connections = connections
        self._window = Window(connections)
        self._arrivals = 0

    @property
    def open_jobs(self) -> list[Job]:
        return [job for job in self.jobs if not job.closed]

    def claim(self) -> Claim | None:
        """Wait for a piece to fetch. None means that every file is settled."""
        with self._changed:
            while jobs := self.open_jobs:
                if sum(len(job.claims) for job in jobs) >= self._window.size:
                    self._changed.wait()
                    continue
                free = {job: gaps for job in jobs if (gaps := job.unclaimed())}
                now = time.monotonic()
                for job, gaps in free.items():
                    scouted = job.parallel or all(claim.gained for claim in job.claims)
                    if scouted and job.not_before <= now:
                        start, end = gaps[0]
                        piece = self._piece(sum(map(spans.length, free.values())))
                        claim = Claim(job, [(start, min(end, start + piece))])
                        job.claims.append(claim)
                        return claim
                pauses = [job.not_before - now for job in free if job.not_before > now]
                self._changed.wait(min(pauses, default=None))
        return None

    def pace(self, seconds: float, *, hashing: bool) -> None:
        """Report how the hashing thread has spent its time."""
        before = self._window.size
        self._window.observe(seconds, hashing=hashing)
        if self._window.size > before:
            with self._changed:
                self._changed.notify_all()

    def answered(self, claim: Claim, url: str, *, ranged: bool) -> None:
        with self._changed:
            job = claim.job
            claim.ranged, job.shortcut = ranged, url
            if not ranged:
                # The whole file is coming anyway, so this connection keeps all that it can.
                claim.spans = spans.merge(claim.spans + job.unclaimed())

    def arrived(self, claim: Claim) -> None:
        self._arrivals += 1  # only compared for change, so a lost update does no harm
        if not claim.gained:
            with self._changed:
                claim.gained, claim.job.parallel = True, claim.ranged
                self._changed.notify_all()

    def release(self, claim: Claim, fault: HubFault | None) -> None:
        with self._changed:
            job = claim.job
            job.claims.remove(claim)
            if claim.gained:
                job.warm, job.failures, job.pause = True, 0, 0
            if fault and not job.closed:
                job.fault, job.shortcut = fault, None
                if not claim.gained:
                    self._back_off(job, fault)
            self._changed.notify_all()

    def restart(self, job: Job) -> None:
        with self._changed:
            job.partial.discard()
            job.shortcut = None
            self._changed.notify_all()

    def end(self, job: Job, fault: HubFault | None) -> None:
        """Without a `fault`, the file is complete."""
        with self._changed:
            job.closed, job.fault = True, fault
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            for job in self.jobs:
                job.closed = True
            self._changed.notify_all()

    def _piece(self, missing: int) -> int:
        """Pieces shrink towards the end, so that all connections finish together."""
        return max(SMALLEST_PIECE, min(LARGEST_PIECE, missing // (2 * self._connections)))

    def _back_off(self, job: Job, fault: HubFault) -> None:
        job.parallel = False
        if fault.final:
            job.closed = True
            return
        if any(not claim.gained for claim in job.claims):
            return  # connections that fail together count as one try
        # While other bytes flow, the hub may only be limiting connections.
        quiet = self._arrivals == job.arrivals_at_failure
        job.failures = min(job.failures + 1, TRIES_WARM) if quiet else 1
        job.arrivals_at_failure = self._arrivals
        # Pauses that grew while other files flowed must not stretch the final tries.
        pause = FIRST_PAUSE * 2 ** (job.failures - 1) if quiet else job.pause * 2 or FIRST_PAUSE
        job.pause = min(LONGEST_PAUSE, pause)
        wait = max(job.pause, min(fault.wait, LONGEST_REQUESTED_PAUSE))
        job.not_before = time.monotonic() + wait
        if job.failures >= (TRIES_WARM if job.warm else TRIES_COLD) and not self._busy():
            job.closed = True

    def _busy(self) -> bool:
        return any(claim.gained for job in self.open_jobs for claim in job.claims)

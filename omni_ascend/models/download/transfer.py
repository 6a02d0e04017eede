"""Fetch files over several connections while the calling thread hashes and settles them."""

import threading
import time
from contextlib import closing
from functools import cached_property

import requests

from omni_ascend.errors import OmniError
from omni_ascend.models.download import network, spans
from omni_ascend.models.download.hubs import Hub, ListedFile
from omni_ascend.models.download.network import HubFault
from omni_ascend.models.download.partial import PartialFile
from omni_ascend.models.download.progress import Progress
from omni_ascend.models.download.ranges import WrongSize, request_span
from omni_ascend.models.download.schedule import Claim, Job, Schedule
from omni_ascend.models.lockfile import LockedFile
from omni_ascend.phrases import phrase

HASH_STEP = 16 << 20
JOURNAL_SECONDS = 0.1
IDLE_SECONDS = 0.01
MOST_FETCHES = 3


class Transfer:
    def __init__(
        self, hub: Hub, partials: list[PartialFile], connections: int, progress: Progress
    ) -> None:
        self._hub = hub
        self._connections = connections
        self._progress = progress
        self._schedule = Schedule(partials, connections)
        self._crash: Exception | None = None
        self._told: set[str] = set()

    def run(self) -> dict[str, HubFault]:
        """Return why each file that is still missing failed. Disk errors are raised."""
        jobs = self._schedule.jobs
        try:
            for _ in range(self._connections):
                # Daemons, so that Ctrl-C does not wait for a stalled read.
                threading.Thread(target=self._work, daemon=True).start()
            self._follow()
        finally:
            self._schedule.close()
            for job in jobs:
                job.partial.save_journal()
        if self._crash:
            raise self._crash
        return {job.partial.file.path: job.fault for job in jobs if job.fault}

    def _work(self) -> None:
        try:
            with requests.Session() as session:
                while claim := self._schedule.claim():
                    try:
                        self._fetch(session, claim)
                    except HubFault as fault:
                        self._schedule.release(claim, fault)
                    else:
                        self._schedule.release(claim, None)
        except Exception as error:
            self._crash = error
            self._schedule.close()

    def _fetch(self, session: requests.Session, claim: Claim) -> None:
        job = claim.job
        reply = request_span(self._hub, session, job.partial.file, claim.spans[0], job.shortcut)
        with closing(reply), job.partial.writer() as write:
            self._schedule.answered(claim, reply.url, ranged=reply.ranged)
            last = claim.spans[-1][1]
            for offset, block in reply.blocks():
                if job.closed:
                    return
                for start, end in spans.clip(claim.spans, offset, offset + len(block)):
                    write(start, memoryview(block)[start - offset : end - offset])
                    self._schedule.arrived(claim)
                if offset + len(block) >= last:
                    break
        if not claim.gained:
            raise HubFault(
                phrase("{host} sent another part of the file than was asked for.", host=reply.host)
            )

    def _follow(self) -> None:
        next_save = 0.0
        while jobs := self._schedule.open_jobs:
            began = time.monotonic()
            hashed = [job for job in jobs if job.partial.hash_more(HASH_STEP)]
            if hashed:
                self._schedule.pace(time.monotonic() - began, hashing=True)
            for job in jobs:
                self._progress.update(job.partial.file.path, job.partial.done)
                if job.partial.sha256 and not job.claims:
                    self._settle(job, job.partial.sha256)
                elif job.fault and not job.closed:
                    self._review(job, job.fault)
            if time.monotonic() >= next_save:
                for job in jobs:
                    job.partial.save_journal()
                next_save = time.monotonic() + JOURNAL_SECONDS
            if not hashed:
                time.sleep(IDLE_SECONDS)
                self._schedule.pace(IDLE_SECONDS, hashing=False)

    def _review(self, job: Job, fault: HubFault) -> None:
        if isinstance(fault, WrongSize) and (changed := self._upstream_change(job.partial.file)):
            self._schedule.end(job, changed)
        elif fault.cause not in self._told:
            self._told.add(fault.cause)
            self._progress.notice(phrase("{cause} Trying again.", cause=fault.cause))

    def _settle(self, job: Job, sha256: str) -> None:
        file = job.partial.file
        if sha256 == file.sha256:
            job.partial.finish()
            self._progress.update(file.path, file.size)
            self._schedule.end(job, fault=None)
            return
        # The same wrong bytes twice are no accident, and a third try would bring them again.
        last_try = sha256 in job.wrong_digests or len(job.wrong_digests) + 1 >= MOST_FETCHES
        job.wrong_digests.append(sha256)
        if changed := self._upstream_change(file):
            self._schedule.end(job, changed)
        elif last_try:
            self._schedule.end(job, self._wrong_digest(file, sha256))
        else:
            self._progress.notice(
                phrase("{path} arrived damaged. Fetching it again.", path=file.path)
            )
        self._schedule.restart(job)

    @cached_property
    def _listing(self) -> dict[str, ListedFile]:
        """Asked for only to explain a mismatch: the lock alone decides what is right."""
        try:
            return self._hub.listing()
        except OmniError:
            return {}

    def _upstream_change(self, file: LockedFile) -> HubFault | None:
        listed = self._listing.get(file.path)
        if not listed or (listed.size == file.size and listed.sha256 in (file.sha256, None)):
            return None
        since = phrase(" at commit {commit}", commit=file.commit) if file.commit else ""
        return HubFault(
            phrase(
                "The file has changed upstream: the hub lists {size:,} bytes with SHA-256 "
                "{sha256}, and the lock pins {pinned_size:,} bytes with {pinned_sha256}{since}.",
                size=listed.size,
                sha256=listed.sha256 or "unknown",
                pinned_size=file.size,
                pinned_sha256=file.sha256,
                since=since,
            ),
            "To accept the new file, run `omni-ascend lock --output FILE` against the same hub, "
            "then `omni-ascend download --lock FILE`.",
        )

    def _wrong_digest(self, file: LockedFile, sha256: str) -> HubFault:
        facts = phrase(
            "SHA-256 {sha256} arrived, and the lock pins {pinned_sha256}",
            sha256=sha256,
            pinned_sha256=file.sha256,
        )
        host, listed = network.host_of(self._hub.endpoint), self._listing.get(file.path)
        if listed and listed.sha256:
            return HubFault(
                phrase(
                    "The transfer from {host} was damaged on every try: {facts}, as the hub does.",
                    host=host,
                    facts=facts,
                ),
                "A proxy, cache or disk is corrupting it. Try another --hub, --endpoint or --dir.",
            )
        return HubFault(
            phrase(
                "{facts}. {host} lists no digest, so the cause is unknown.", facts=facts, host=host
            ),
            "Try another --hub or --endpoint. If all send this digest, run `omni-ascend lock`.",
        )

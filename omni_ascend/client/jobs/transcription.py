"""Recordings of any length to text: cut at pauses, a fresh session a piece, on every engine."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from omni_ascend.client import cancellation
from omni_ascend.client.chat.inputs import Audio, File
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.client.jobs.retries import answer_with_retries
from omni_ascend.client.jobs.transcript import Transcript
from omni_ascend.client.jobs.transcript_journal import Journal, discard_abandoned, journal_path
from omni_ascend.client.jobs.workers import Workers, result_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import MediaError, OmniError
from omni_ascend.media.pauses import Piece, split_at_pauses
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason
from omni_ascend.speech.prompts import Question
from omni_ascend.speech.subtitles import Segment
from omni_ascend.speech.transcription import (
    Fault,
    Heard,
    PieceTranscription,
    is_piece_failure,
    missing_seconds,
    speech_in,
    warnings_about,
)

# How far the reading runs ahead of the oldest unfinished piece. This is what bounds memory.
_PIECES_PER_WORKER = 2
# Halving the piece is the cure for this, not asking again.
_NOT_RETRIED = (Reason.DEGENERATE_OUTPUT,)


@dataclass
class _Job:
    journal: Journal
    heard: list[Heard] = field(default_factory=list)
    file_warnings: list[str] = field(default_factory=list)
    error: OmniError | None = None


# A piece that is done, one that is under way, or None for the end of the recording.
_Step = tuple[_Job, list[Heard] | Future[list[Heard]] | None]


@dataclass
class Batch:
    """Pieces of the next recording start while the last is finishing, so no engine idles."""

    server: Server
    question: Question
    workers: Workers
    resume_folder: Path | None
    on_segment: Callable[[Segment], object]

    def run(
        self, recordings: Iterable[Audio | File]
    ) -> Generator[Transcript | OmniError, None, None]:
        if self.resume_folder:
            discard_abandoned(self.resume_folder)
        complete = []
        with closing(self.workers):
            for job, step in self._with_lookahead(recordings):
                if step is not None:
                    self._collect(job, result_of(step) if isinstance(step, Future) else step)
                    continue
                yield job.error or _transcript(job.heard, job.file_warnings)
                if not job.error and not missing_seconds(job.heard):
                    complete.append(job.journal)
        # Only now, so that a batch that is run again also skips the files that it had finished.
        for journal in complete:
            journal.discard()

    def _collect(self, job: _Job, heard: list[Heard]) -> None:
        job.heard += heard
        for one in heard:
            if one.segment.text and not job.error:
                self.on_segment(one.segment)

    def _with_lookahead(self, recordings: Iterable[Audio | File]) -> Iterator[_Step]:
        pending: deque[_Step] = deque()
        for recording in recordings:
            for step in self._steps(recording):
                pending.append(step)
                while pending and self._oldest_is_due(pending):
                    yield pending.popleft()
        yield from pending

    def _oldest_is_due(self, pending: deque[_Step]) -> bool:
        oldest = pending[0][1]
        if not isinstance(oldest, Future) or oldest.done():
            return True
        under_way = sum(isinstance(step, Future) for _, step in pending)
        return under_way > _PIECES_PER_WORKER * len(self.workers)

    def _steps(self, given: Audio | File) -> Iterator[_Step]:
        job = _Job(Journal(None, self.server.on_wait))
        try:
            recording = Recording(given)
            if folder := self.resume_folder:
                path = journal_path(folder, recording.digest(), self.question.prompt)
                job.journal = Journal(path, self.server.on_wait)
            if job.journal.times():
                self.server.on_wait("Resuming: the pieces that an earlier run finished are kept.")
            blocks = recording.blocks(job.file_warnings)
            for piece in split_at_pauses(blocks, keep=job.journal.times()):
                cancellation.check()
                if job.error:
                    break
                yield job, self._start(job, piece)
        except MediaError as error:
            job.error = error
        yield job, None

    def _start(self, job: _Job, piece: Piece) -> list[Heard] | Future[list[Heard]]:
        if found := job.journal.find(piece.start, piece.end):
            text, cut = found
            return [Heard.of(piece, text, Fault.CUT if cut else None)]
        if piece.silent:
            return [Heard.of(piece)]
        return self.workers.submit(partial(self._hear, job, piece))

    def _hear(self, job: _Job, piece: Piece) -> list[Heard]:
        work = PieceTranscription(piece, self.question)
        try:
            while not job.error and (turn := work.next_turn()):
                work.take(self._answer(turn))
        except OmniError as error:
            if not is_piece_failure(error):
                raise
            job.error = error
        for one in work.heard:
            if one.segment.text:
                job.journal.add(one.segment, cut=one.fault is Fault.CUT)
        return work.heard

    def _answer(self, turn: Turn) -> Done | OmniError:
        try:
            with closing(
                answer_with_retries(self.server, turn, not_retried=_NOT_RETRIED)
            ) as events:
                return next(event for event in events if isinstance(event, Done))
        except OmniError as error:
            return error


def _transcript(heard: list[Heard], file_warnings: list[str]) -> Transcript:
    return Transcript(
        tuple(one.segment for one in heard if one.segment.text),
        heard[-1].segment.end,
        (*file_warnings, *warnings_about(heard)),
        missing_seconds(heard),
        speech_in(heard),
    )

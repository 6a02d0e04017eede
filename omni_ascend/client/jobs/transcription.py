"""Recordings of any length to text: cut at pauses, a fresh session a piece, on every engine."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from omni_ascend.client.chat.inputs import Audio, File
from omni_ascend.client.jobs.job_stream import JobStream
from omni_ascend.client.jobs.job_turn import answer_piece
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.client.jobs.retries import Retries
from omni_ascend.client.jobs.transcript import Transcript as Transcript
from omni_ascend.client.jobs.transcript_journal import Journal, discard_abandoned, journal_path
from omni_ascend.client.jobs.workers import Workers
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import MediaError, OmniError
from omni_ascend.media.pauses import Piece, split_at_pauses
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason
from omni_ascend.speech.subtitles import Segment
from omni_ascend.speech.transcription import (
    Fault,
    Heard,
    PieceTranscription,
    Question,
    is_piece_failure,
    missing_seconds,
    warnings_about,
)

# How far the reading runs ahead of the oldest unfinished piece. This is what bounds memory.
_PIECES_PER_WORKER = 2


class TranscriptStream(JobStream[Segment, Transcript]):
    """Iterate for the segments in order; `result()` is the whole."""


@dataclass(frozen=True)
class TranscribeOptions:
    question: Question
    # Pieces in progress at once. None means one for each engine.
    jobs: int | None = None
    resume_folder: Path | None = None


@dataclass(frozen=True)
class Resumed(Heard):
    """A piece that an earlier run finished."""


@dataclass(frozen=True)
class Finished:
    """One recording is done. Discard the journal once the transcript is safe."""

    transcript: Transcript
    journal: Journal


@dataclass
class _Job:
    journal: Journal
    heard: list[Heard] = field(default_factory=list)
    error: OmniError | None = None


# A piece that is done, one that is under way, or None for the end of the recording.
_Step = tuple[_Job, list[Heard] | Future[list[Heard]] | None]


def transcribe(
    server: Server,
    audio: Audio | File,
    *,
    language: str | None = None,
    translate: bool = False,
    hint: str = "",
    resume_folder: str | os.PathLike[str] | None = None,
) -> TranscriptStream:
    """With a `resume_folder`, an interrupted run leaves a journal there and the next goes on."""
    folder = None if resume_folder is None else Path(resume_folder)
    batch = Batch(
        server, TranscribeOptions(Question(language, translate, hint), resume_folder=folder)
    )

    def segments() -> Generator[Segment, None, Transcript]:
        with closing(batch.run([audio])) as events:
            while isinstance(event := next(events), Heard):
                if event.segment.text:
                    yield event.segment
        if isinstance(event, OmniError):
            raise event
        if not event.transcript.missing_seconds:
            event.journal.discard()
        return event.transcript

    return TranscriptStream(segments())


class Batch:
    """Pieces of the next recording start while the last is finishing, so no engine idles."""

    def __init__(self, server: Server, options: TranscribeOptions) -> None:
        self._server = server
        self._options = options
        self._prompt = options.question.prompt
        self._workers = Workers(server, options.jobs)

    def run(
        self, recordings: Iterable[Audio | File]
    ) -> Generator[Heard | Finished | OmniError, None, None]:
        """For each recording in turn: its pieces, then `Finished` or the error that it met.

        What no other recording could escape, such as a server that is gone, is raised instead.
        """
        if self._options.resume_folder:
            discard_abandoned(self._options.resume_folder)
        pending: deque[_Step] = deque()
        with closing(self._workers):
            for recording in recordings:
                for step in self._steps(recording):
                    pending.append(step)
                    while pending and self._oldest_is_due(pending):
                        yield from _settle(*pending.popleft())
            while pending:
                yield from _settle(*pending.popleft())

    def _oldest_is_due(self, pending: deque[_Step]) -> bool:
        oldest = pending[0][1]
        if not isinstance(oldest, Future) or oldest.done():
            return True
        under_way = sum(isinstance(step, Future) for _, step in pending)
        return under_way > _PIECES_PER_WORKER * len(self._workers)

    def _steps(self, given: Audio | File) -> Iterator[_Step]:
        job = _Job(Journal(None, self._server.on_wait))
        try:
            recording = Recording(given)
            if folder := self._options.resume_folder:
                path = journal_path(folder, recording.digest(), self._prompt)
                job.journal = Journal(path, self._server.on_wait)
            for piece in split_at_pauses(recording.blocks(), keep=job.journal.times()):
                if job.error:
                    break
                yield job, self._start(job, piece)
        except MediaError as error:
            job.error = error
        yield job, None

    def _start(self, job: _Job, piece: Piece) -> list[Heard] | Future[list[Heard]]:
        if found := job.journal.find(piece.start, piece.end):
            text, cut = found
            return [Resumed(Segment(piece.start, piece.end, text), Fault.CUT if cut else None)]
        if piece.silent:
            return [Heard(Segment(piece.start, piece.end, ""))]
        return self._workers.submit(partial(self._hear, job, piece))

    def _hear(self, job: _Job, piece: Piece) -> list[Heard]:
        work = PieceTranscription(piece, self._options.question)
        while turn := work.next_turn():
            if not (outcome := self._answer(job, turn)):
                return []
            try:
                work.take(outcome)
            except OmniError as error:
                job.error = error
                break
        for one in work.heard:
            if one.segment.text:
                job.journal.add(one.segment, cut=one.fault is Fault.CUT)
        return work.heard

    def _answer(self, job: _Job, turn: Turn) -> Done | OmniError | None:
        """None if the answer is no longer wanted."""
        stop = self._workers.stop
        retries = Retries(self._server, stop, final=(Reason.DEGENERATE_OUTPUT,))
        try:
            while not job.error and not stop.is_set():
                try:
                    with closing(answer_piece(self._server, turn)) as events:
                        for event in events:
                            if isinstance(event, Done):
                                return event
                            if stop.is_set():
                                return None
                except OmniError as error:
                    retries.wait_or_raise(error)
        except OmniError as error:
            if not is_piece_failure(error):
                raise
            return error
        return None


def _settle(
    job: _Job, step: list[Heard] | Future[list[Heard]] | None
) -> Iterator[Heard | Finished | OmniError]:
    if step is None:
        yield job.error or Finished(_transcript(job.heard), job.journal)
    elif (heard := step.result() if isinstance(step, Future) else step) and not job.error:
        job.heard += heard
        yield from heard


def _transcript(heard: list[Heard]) -> Transcript:
    return Transcript(
        tuple(one.segment for one in heard if one.segment.text),
        heard[-1].segment.end,
        tuple(warnings_about(heard)),
        missing_seconds(heard),
    )

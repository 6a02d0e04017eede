"""Recordings of any length to text: cut at pauses, a fresh session a piece, on every engine."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from omni_ascend.client.chat.inputs import Audio, File
from omni_ascend.client.jobs.journal import discard_abandoned, journal_path
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.client.jobs.runner import JobRunner
from omni_ascend.client.jobs.transcript import Transcript
from omni_ascend.client.jobs.transcript_journal import PieceJournal
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.errors import MediaError, OmniError, UnreachableError
from omni_ascend.media.pauses import Piece, split_at_pauses
from omni_ascend.reasons import Reason
from omni_ascend.settings.language import chosen_language
from omni_ascend.speech.prompts import Question, default_language
from omni_ascend.speech.speaker_turns import SpeakerTurns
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

if TYPE_CHECKING:
    from omni_ascend.client.jobs.speaker_search import SpeakerSearch

# Halving the piece is the cure for this, not asking again.
_NOT_RETRIED = (Reason.DEGENERATE_OUTPUT,)


@dataclass
class _Job:
    journal: PieceJournal
    heard: list[Heard] = field(default_factory=list)
    file_warnings: list[str] = field(default_factory=list)
    turns: SpeakerTurns | None = None
    error: OmniError | None = None


# What was heard in a piece, how far the search for speakers is, or None for the recording's end.
_Outcome = tuple[_Job, list[Heard] | float | None]
_Step = _Outcome | Callable[[], _Outcome]


@dataclass
class Transcriber:
    """Pieces of the next recording start while the last is finishing, so no engine idles."""

    runner: JobRunner
    question: Question
    resume_folder: Path | None
    on_segment: Callable[[Segment], object]
    search: "SpeakerSearch | None" = None
    on_listening: Callable[[float], object] = lambda _: None

    def run(
        self, recordings: Iterable[Audio | File]
    ) -> Generator[Transcript | OmniError, None, None]:
        if self.resume_folder:
            discard_abandoned(self.resume_folder)
        complete = []
        with closing(self.runner):
            for job, news in self.runner.run(chain.from_iterable(map(self._steps, recordings))):
                if isinstance(news, list):
                    self._collect(job, news)
                elif news is not None:
                    self.on_listening(news)
                else:
                    yield job.error or _transcript(job)
                    if not job.error and not missing_seconds(job.heard):
                        complete.append(job.journal)
        # Only now, so that a run that is repeated also skips the files that it had finished.
        for journal in complete:
            journal.discard()

    @cached_property
    def _asked(self) -> Question:
        """A bare engine or an older gateway has no default language, so ours stands in."""
        status = transport_of(self.runner.server).status() or {}
        default = status.get("transcription_language") or default_language(None, chosen_language())
        return self.question.or_in(default)

    def _journal_key(self) -> str:
        with suppress(UnreachableError):  # a bad file is named even if the server is down
            return self._asked.prompt
        return self.question.prompt

    def _collect(self, job: _Job, heard: list[Heard]) -> None:
        job.heard += heard
        for one in heard:
            if one.segment.text and not job.error:
                self.on_segment(one.said(job.turns))

    def _steps(self, given: Audio | File) -> Iterator[_Step]:
        tell = self.runner.server.on_wait
        job = _Job(PieceJournal(None, tell))
        try:
            recording = Recording(given)
            if folder := self.resume_folder:
                path = journal_path(folder, recording.digest(), self._journal_key())
                job.journal = PieceJournal(path, tell)
            if job.journal.times():
                tell("Resuming: the pieces that an earlier run finished are kept.")
            yield from self._search_steps(job, recording)
            keep = job.turns.around(job.journal.times()) if job.turns else job.journal.times()
            for piece in split_at_pauses(recording.blocks(job.file_warnings), keep=keep):
                if job.error:
                    break
                yield self._step(job, piece)
        except MediaError as error:
            job.error = error
        yield job, None

    def _search_steps(self, job: _Job, recording: Recording) -> Iterator[_Step]:
        for step, news in enumerate(self.search.run(recording, job.journal) if self.search else ()):
            if not step:  # a server that is down is named now, not minutes later
                transport_of(self.runner.server).count_engines()
            if isinstance(news, SpeakerTurns):
                job.turns = news
            else:
                yield job, news

    def _step(self, job: _Job, piece: Piece) -> _Step:
        if found := job.journal.find(piece.start, piece.end):
            text, cut = found
            return job, [Heard.of(piece, text, Fault.CUT if cut else None)]
        if piece.silent:
            return job, [Heard.of(piece)]
        return partial(self._hear, job, piece)

    def _hear(self, job: _Job, piece: Piece) -> _Outcome:
        work = PieceTranscription(piece, self._asked)
        try:
            while not job.error and (turn := work.next_turn()):
                work.take(self.runner.answer(turn, not_retried=_NOT_RETRIED))
        except OmniError as error:
            if not is_piece_failure(error):
                raise
            job.error = error
        for one in work.heard:
            if one.segment.text:
                job.journal.add_piece(one.segment, cut=one.fault is Fault.CUT)
        return job, work.heard


def _transcript(job: _Job) -> Transcript:
    heard = job.heard
    return Transcript(
        tuple(one.said(job.turns) for one in heard if one.segment.text),
        heard[-1].segment.end,
        (*job.file_warnings, *warnings_about(heard)),
        missing_seconds(heard),
        speech_in(heard),
    )

"""How one piece of a recording becomes text, and what the user is told when it does not."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum

from omni_ascend.errors import EngineError, OmniError
from omni_ascend.media.parts import audio_parts
from omni_ascend.media.pauses import Piece, halve
from omni_ascend.media.vad import Span
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason
from omni_ascend.speech.cues import spans_for
from omni_ascend.speech.prompts import Question
from omni_ascend.speech.sentences import pronounceable
from omni_ascend.speech.speaker_turns import SpeakerTurns
from omni_ascend.speech.subtitles import Segment

_MOST_HALVINGS = 2
# The halves of a shorter piece would hardly hold a word.
_SHORTEST_HALVED_SECONDS = 2
# Too few to count as a flood, but the same fault.
_ONLY_QUESTION_MARKS = re.compile(r"[?？\ufffd][?？\ufffd\s]*")


class Fault(Enum):
    """Each value ends the sentence of its warning."""

    CUT = "was cut by the token limit, so its end may be missing"
    REPETITION = "is left out: the model gave only repetition or noise"
    EMPTY = "is left out: there is sound, but twice the model gave no words"


@dataclass(frozen=True)
class Heard:
    """A stretch of the recording that is settled. Silence has neither text nor a fault."""

    segment: Segment
    fault: Fault | None = None
    # Where the text is taken to have been said, and where the detector heard speech.
    speech: tuple[Span, ...] = ()
    detected: tuple[Span, ...] = ()

    @classmethod
    def of(cls, piece: Piece, text: str = "", fault: Fault | None = None) -> "Heard":
        segment = Segment(piece.start, piece.end, text)
        speech = tuple(spans_for(segment, piece.speech, piece.sound))
        return cls(segment, fault, speech, piece.speech)

    def said(self, turns: SpeakerTurns | None) -> Segment:
        """As the transcript has it."""
        return turns.attribute(self.segment, self.detected) if turns else self.segment

    @property
    def missing(self) -> bool:
        return self.fault in (Fault.REPETITION, Fault.EMPTY)


@dataclass(frozen=True)
class _Attempt:
    piece: Piece
    halvings_left: int = _MOST_HALVINGS
    is_repeat: bool = False


class PieceTranscription:
    """While there is a `next_turn`, get it answered and pass the outcome to `take`.

    An empty answer is chance, so the question is repeated. Degeneration comes from the sound, so
    the piece is halved, which also saves the words around a song or a noise.
    """

    def __init__(self, piece: Piece, question: Question) -> None:
        self._question = question
        self._waiting = [_Attempt(piece)]
        # In order. Once there is no next turn, these cover the piece.
        self.heard: list[Heard] = []

    def next_turn(self) -> Turn | None:
        while self._waiting and self._waiting[0].piece.silent:
            self._settle(self._waiting.pop(0))
        if not self._waiting:
            return None
        return self._question.about(*audio_parts(self._waiting[0].piece.samples))

    def take(self, outcome: Done | OmniError) -> None:
        """A failure that halving cannot cure is raised again; the piece's own, with its times."""
        attempt = self._waiting.pop(0)
        if isinstance(outcome, OmniError):
            if not is_piece_failure(outcome):
                raise outcome
            if outcome.reason != Reason.DEGENERATE_OUTPUT:
                span = _span(attempt.piece.start, attempt.piece.end)
                cause = phrase("The piece {span} failed. {cause}", span=span, cause=outcome.cause)
                raise type(outcome)(cause, outcome.fix, reason=outcome.reason) from None
            self._halve(attempt, costly=True)
        elif _is_degenerate(outcome):
            self._halve(attempt, costly=not outcome.text)
        elif pronounceable(outcome.text):
            fault = Fault.CUT if outcome.finish_reason == "length" else None
            self._settle(attempt, outcome.text.strip(), fault)
        elif attempt.is_repeat:
            self._settle(attempt, fault=Fault.EMPTY)
        else:
            self._waiting.insert(0, replace(attempt, is_repeat=True))

    def _halve(self, attempt: _Attempt, *, costly: bool) -> None:
        """A reload, or a silent flood that ran into the timeout, is risked on two halves only."""
        piece, left = attempt.piece, 0 if costly else attempt.halvings_left - 1
        if attempt.halvings_left and piece.end - piece.start >= _SHORTEST_HALVED_SECONDS:
            self._waiting[:0] = [_Attempt(half, left) for half in halve(piece)]
        else:
            self._settle(attempt, fault=Fault.REPETITION)

    def _settle(self, attempt: _Attempt, text: str = "", fault: Fault | None = None) -> None:
        self.heard.append(Heard.of(attempt.piece, text, fault))


def is_piece_failure(error: OmniError) -> bool:
    """Whether the error is about one piece. Any other would meet every piece and recording."""
    return isinstance(error, EngineError) or error.reason == Reason.INPUT_CRASHES_ENGINE


def warnings_about(heard: Iterable[Heard]) -> list[str]:
    """A sentence for each fault. Neighbours that are left out for one reason share theirs."""
    faults: list[tuple[Fault, float, float]] = []
    for one in heard:
        if one.fault:
            start = one.segment.start
            if one.missing and faults and (faults[-1][0], faults[-1][2]) == (one.fault, start):
                start = faults.pop()[1]
            faults.append((one.fault, start, one.segment.end))
    return [
        phrase("The text {span} {fault}.", span=_span(start, end), fault=fault.value)
        for fault, start, end in faults
    ]


def missing_seconds(heard: Iterable[Heard]) -> float:
    return sum(one.segment.end - one.segment.start for one in heard if one.missing)


def speech_in(heard: Iterable[Heard]) -> tuple[Span, ...]:
    """To the millisecond, as it is saved, so that a saved transcript gives the same subtitles."""
    spans = ((round(start, 3), round(end, 3)) for one in heard for start, end in one.speech)
    return tuple(span for span in spans if span[0] < span[1])


def _is_degenerate(done: Done) -> bool:
    flagged = any(notice.reason == Reason.DEGENERATE_OUTPUT for notice in done.warnings)
    return flagged or bool(_ONLY_QUESTION_MARKS.fullmatch(done.text.strip()))


def _span(start: float, end: float) -> str:
    return phrase(
        "from {start} to {end}",
        start=timedelta(seconds=int(start)),
        end=timedelta(seconds=round(end)),
    )

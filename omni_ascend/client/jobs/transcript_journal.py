"""The pieces of a recording that are done."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from omni_ascend.client.jobs.journal import Journal
from omni_ascend.protocol.turn import INPUT_RATE, MAX_CLIP_SAMPLES
from omni_ascend.speech.sentences import pronounceable
from omni_ascend.speech.subtitles import Segment
from omni_ascend.support import files

_RECORD_FORMAT = 1


class PieceJournal(Journal):
    """Pieces are known by their times, so they count however the recording is cut now."""

    def __init__(self, path: Path | None, warn: Callable[[str], None]) -> None:
        super().__init__(path, warn)
        # The first two releases kept all the pieces in one record.
        self._record = path and path.with_suffix(".journal")
        self._pieces = _usable_pieces(self._recorded_pieces()) | _usable_pieces(self.earlier)

    def times(self) -> list[tuple[float, float]]:
        return [_times(span) for span in self._pieces]

    def find(self, start: float, end: float) -> tuple[str, bool] | None:
        """The piece's text, and whether the token limit cut it."""
        return self._pieces.get(_span(start, end))

    def add_piece(self, segment: Segment, *, cut: bool) -> None:
        self.add(_span(segment.start, segment.end), {"text": segment.text, "cut": cut})

    def discard(self) -> None:
        super().discard()
        if self._record:
            with suppress(OSError):
                self._record.unlink()

    def _recorded_pieces(self) -> object:
        try:
            if path := self._record:
                return files.read_record_if_any(path, _RECORD_FORMAT, "journal").get("pieces")
        except files.NewerFormatError:
            self.leave_to_newer_release(self._record)
            self._record = None
        return None


def _usable_pieces(stored: object) -> dict[str, tuple[str, bool]]:
    """A piece without words, which older releases stored as done, is asked about again."""
    pieces = {}
    for span, piece in stored.items() if isinstance(stored, dict) else ():
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            start, end = _times(span)
            if 0 < end - start <= MAX_CLIP_SAMPLES / INPUT_RATE and pronounceable(piece["text"]):
                pieces[span] = piece["text"].strip(), bool(piece["cut"])
    return pieces


def _times(span: str) -> tuple[float, float]:
    start, end = span.split("-")
    return float(start), float(end)


def _span(start: float, end: float) -> str:
    return f"{start:.3f}-{end:.3f}"

"""Who holds the floor when: where a recording is cut, and whose each piece is."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

from omni_ascend.errors import RefusedError
from omni_ascend.media.vad import Span
from omni_ascend.phrases import phrase
from omni_ascend.speech.subtitles import Segment

MOST_SPEAKERS = 64
LONGEST_NAME = 64
# After a longer pause, the same speaker begins a new turn.
_LONGEST_PAUSE = 2.0
# A shorter piece would hardly hold a word. Its sound goes to its neighbours.
_SHORTEST_TURN = 0.3


class SpeakerTurn(NamedTuple):
    start: float
    end: float
    speaker: str


class SpeakerTurns:
    """At least one turn. Neighbours may overlap, but none lies within another."""

    def __init__(self, turns: Sequence[SpeakerTurn]) -> None:
        self.turns = turns
        # Midway through each pause or overlap, so that every sample belongs to one turn.
        self._cuts = [round((one.end + other.start) / 2, 3) for one, other in pairwise(turns)]

    @classmethod
    def of(cls, spoken: Iterable[SpeakerTurn]) -> Self:
        """From stretches of speech in any order. The model cannot part two voices at once, so a
        remark within another's speech stays in that one's turn.
        """
        stretches = sorted(spoken, key=lambda one: (one.start, -one.end))
        turns: list[SpeakerTurn] = []
        for one in _unbroken(stretches):
            last = turns[-1] if turns else SpeakerTurn(0, 0, "")
            if one.speaker == last.speaker and one.start - last.end <= _LONGEST_PAUSE:
                turns[-1] = last._replace(end=max(last.end, one.end))
            elif one.end - max(one.start, last.end) >= _SHORTEST_TURN:
                turns.append(one)
        return cls(turns or stretches[:1])

    def around(self, kept: Iterable[Span] = ()) -> list[Span]:
        """For `split_at_pauses` to keep: each cut, and those of the `kept` that no cut crosses."""
        whole = [(start, end) for start, end in kept if self._at(start) == self._at(end - 0.001)]
        return [*whole, *((cut, cut) for cut in self._cuts)]

    def attribute(self, piece: Segment, speech: Sequence[Span]) -> Segment:
        """With its speaker, and without the quiet at its ends.

        `speech` is where a detector heard the piece's words, which may be outside the turn.
        """
        at = self._at((piece.start + piece.end) / 2)
        turn = self.turns[at]
        start, end = max(turn.start, piece.start), min(turn.end, piece.end)
        if start >= end:
            return replace(piece, speaker=turn.speaker)
        # Where two speak at once, the sound is cut in the middle, but both keep their times.
        if at and piece.start - self._cuts[at - 1] < 0.001:
            start = turn.start
        if at < len(self._cuts) and self._cuts[at] - piece.end < 0.001:
            end = turn.end
        if speech:
            start, end = min(start, speech[0][0]), max(end, speech[-1][1])
        return Segment(round(start, 3), round(end, 3), piece.text, turn.speaker)

    def _at(self, time: float) -> int:
        return bisect_right(self._cuts, time)


def count_of(speakers: int | str) -> int | None:
    """None for "auto"."""
    if (text := str(speakers).strip().lower()) == "auto":
        return None
    if text not in map(str, range(1, MOST_SPEAKERS + 1)):
        raise RefusedError(
            phrase("{text!r} is not a number of speakers.", text=text[:20]),
            phrase("Give 1 to {most}, or auto.", most=MOST_SPEAKERS),
        )
    return int(text)


def check_names(given: Sequence[str]) -> list[str]:
    """The names of known speakers, without spare spaces."""
    names = [" ".join(name.split()) for name in given]
    for name in names:
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
            raise RefusedError(
                phrase("{name!r} cannot name a speaker.", name=name[:LONGEST_NAME]),
                phrase("Use 1 to {longest} visible characters.", longest=LONGEST_NAME),
            )
        if names.count(name) > 1:
            raise RefusedError(
                phrase("Two speakers are called {name!r}.", name=name), "Give each name once."
            )
    return names


def _unbroken(stretches: Iterable[SpeakerTurn]) -> list[SpeakerTurn]:
    """Joins one speaker's stretches that all but touch, as they do where two windows meet."""
    joined: list[SpeakerTurn] = []
    latest: dict[str, int] = {}
    for one in stretches:
        at = latest.get(one.speaker)
        if at is not None and one.start - joined[at].end < _SHORTEST_TURN:
            joined[at] = joined[at]._replace(end=max(joined[at].end, one.end))
        else:
            latest[one.speaker] = len(joined)
            joined.append(one)
    return joined

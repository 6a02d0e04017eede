"""Decide which voiceprints are one person, and what each is called. No I/O.

A group is the sum of its vectors, weighted by their seconds. The product of two groups' means is
the mean likeness of their members, so this is average linkage, in memory that does not grow.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, product
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omni_ascend.speakers.listening import Voiceprint
from omni_ascend.speakers.models import Vector
from omni_ascend.speech.speaker_turns import MOST_SPEAKERS, SpeakerTurn, SpeakerTurns

# Groups that are more alike than this are one person. A given count can part closer voices.
_ONE_PERSON, _SURELY_ONE_PERSON = 0.5, 0.65
_KNOWN_PERSON = 0.55
# A smaller group is a laugh, a cough or a few poor vectors. Long recordings collect larger ones.
_LEAST_SECONDS, _LEAST_SHARE, _ALWAYS_ENOUGH_SECONDS = 2, 0.01, 10
_MOST_GROUPS = 256


class _Groups(NamedTuple):
    means: NDArray[np.float32]
    seconds: NDArray[np.float32]

    def only(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "_Groups":
        return _Groups(self.means[which], self.seconds[which])


def who_spoke(
    voiceprints: Sequence[Voiceprint], people: int | None, known: Mapping[str, Vector]
) -> SpeakerTurns:
    """`people` is their number, if it is given. Unknown ones are A, B and so on, as they appear."""
    letters = (letter for letter in _letters() if letter not in known)
    if not voiceprints:
        return SpeakerTurns([SpeakerTurn(0, 0, next(letters))])
    means = _people(voiceprints, people).means
    centres = means / np.linalg.norm(means, axis=1, keepdims=True)
    names = _recognised(centres, known)
    spoken = []
    for one in sorted(voiceprints, key=lambda one: one.spans[0]):
        if (person := int((centres @ one.vector).argmax())) not in names:
            names[person] = next(letters)
        spoken += [SpeakerTurn(start, end, names[person]) for start, end in one.spans]
    return SpeakerTurns.of(spoken)


def _people(voiceprints: Sequence[Voiceprint], people: int | None) -> _Groups:
    groups = _Groups(np.zeros((0, len(voiceprints[0].vector)), np.float32), np.zeros(0, np.float32))
    for first in range(0, len(voiceprints), _MOST_GROUPS):
        batch = voiceprints[first : first + _MOST_GROUPS]
        means = np.vstack([groups.means, *(one.vector for one in batch)])
        seconds = np.append(groups.seconds, [one.seconds for one in batch]).astype(np.float32)
        groups = _merged(_Groups(means, seconds), _MOST_GROUPS)
    groups = _merged(groups, people or 1, _SURELY_ONE_PERSON if people else _ONE_PERSON)
    enough = np.clip(_LEAST_SHARE * groups.seconds.sum(), _LEAST_SECONDS, _ALWAYS_ENOUGH_SECONDS)
    kept = max(int((groups.seconds >= enough).sum()), people or 1)
    largest = np.argsort(-groups.seconds, kind="stable")[:kept]
    return _merged(groups.only(largest), people or MOST_SPEAKERS)


def _merged(groups: _Groups, fewest: int, least_likeness: float = -1) -> _Groups:
    """Join the two most alike, until `fewest` are left or no two are alike enough."""
    means, seconds = groups.means.copy(), groups.seconds.copy()
    likeness = means @ means.T
    np.fill_diagonal(likeness, -np.inf)
    for _ in range(len(means) - fewest):
        one, other = divmod(int(likeness.argmax()), len(means))
        if likeness[one, other] < least_likeness:
            break
        share = seconds[one] / (seconds[one] + seconds[other])
        means[one] = share * means[one] + (1 - share) * means[other]
        likeness[one] = likeness[:, one] = share * likeness[one] + (1 - share) * likeness[other]
        likeness[other] = likeness[:, other] = -np.inf
        seconds[one], seconds[other] = seconds[one] + seconds[other], 0
    return _Groups(means, seconds).only(seconds > 0)


def _recognised(centres: NDArray[np.float32], known: Mapping[str, Vector]) -> dict[int, str]:
    """The best matches first. A name goes to one person at most, and to none who is unlike it."""
    matches = [
        (float(centre @ vector), person, name)
        for person, centre in enumerate(centres)
        for name, vector in known.items()
    ]
    names: dict[int, str] = {}
    for likeness, person, name in sorted(matches, reverse=True):
        if likeness >= _KNOWN_PERSON and person not in names and name not in names.values():
            names[person] = name
    return names


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))

"""Hear a recording ten seconds at a time, and keep only who speaks when, and how they sound."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import MediaError
from omni_ascend.media.mixing import Samples, in_blocks
from omni_ascend.media.pauses import is_silent
from omni_ascend.media.sources import check_seconds
from omni_ascend.media.vad import Span
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE
from omni_ascend.speakers.models import DiarizationModels, Vector

_WINDOW = 10 * INPUT_RATE
# The model is least sure at a window's ends, so these are left to its neighbours.
_MARGIN = INPUT_RATE
_STEP = _WINDOW - 2 * _MARGIN
# The model's frames are this many samples apart, and the first begins here.
_FRAME, _FIRST_FRAME = 270, 360
# Less gives no usable vector, and more costs time without changing it.
_LEAST_ALONE, _MOST_EMBEDDED = INPUT_RATE // 4, 6 * INPUT_RATE
_SHORTEST_PHRASE = INPUT_RATE
_SAME_VOICE = 0.45

_SHORTEST_REFERENCE_SECONDS, LONGEST_REFERENCE_SECONDS = 1, 30


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """One voice in one window."""

    spans: list[Span]
    vector: Vector
    # The speech that the vector was made of.
    seconds: float


class Listened(NamedTuple):
    voiceprints: list[Voiceprint]
    # How far into the recording.
    seconds: float


def listen(blocks: Iterable[Samples], models: DiarizationModels) -> Iterator[Listened]:
    """Each step is one window's work, so a caller can stop or let others in between them."""
    held, start = np.zeros(0, np.float32), 0
    for block in in_blocks(blocks, _STEP):
        held = np.concatenate([held, block], dtype=np.float32)
        if len(held) > _WINDOW:
            yield _listen_to(held[:_WINDOW], start, _WINDOW - _MARGIN, models)
            held, start = held[_STEP:], start + _STEP
    if len(held):
        yield _listen_to(held, start, len(held), models)


def reference_vector(clip: Samples, name: str, models: DiarizationModels) -> Vector:
    """How a known speaker sounds. `name` is the clip's, for a refusal."""
    check_seconds(name, len(clip) / INPUT_RATE, LONGEST_REFERENCE_SECONDS)
    if len(clip) < _SHORTEST_REFERENCE_SECONDS * INPUT_RATE or is_silent(clip):
        raise MediaError(
            phrase("{name} has too little speech to know a speaker by.", name=name),
            "Give 2 to 10 s in which only that person speaks.",
        )
    return models.vector(clip)


def _listen_to(window: Samples, start: int, end: int, models: DiarizationModels) -> Listened:
    """`start` is the window's place in the recording, and `end` that of its share in the window."""
    frames = models.activity(np.pad(window, (0, _WINDOW - len(window))))
    frame_of_sample = (np.arange(len(window)) - _FIRST_FRAME) // _FRAME
    voices = frames.T[:, frame_of_sample.clip(0, len(frames) - 1)]
    alone, first = voices.sum(axis=0) == 1, _MARGIN if start else 0
    found = []
    for voice in voices:
        own: list[Voiceprint] = []
        for speaks in _phrases(voice, alone):
            edges = (start + first + _runs(speaks[first:end])) / INPUT_RATE
            speech = window[speaks & alone][:_MOST_EMBEDDED]
            if len(edges) and len(speech) >= _LEAST_ALONE and speech.any():
                spans = [(begins, ends) for begins, ends in edges.tolist()]
                _pool(own, Voiceprint(spans, models.vector(speech), len(speech) / INPUT_RATE))
        found += own
    return Listened(found, (start + end) / INPUT_RATE)


def _phrases(speaks: NDArray[np.bool_], alone: NDArray[np.bool_]) -> Iterator[NDArray[np.bool_]]:
    """A voice's speech, parted at pauses, since the model can take two people for one voice."""
    rest = speaks.copy()
    for _, pause in _runs(speaks):
        usable = rest & alone
        if min(usable[:pause].sum(), usable[pause:].sum()) >= _SHORTEST_PHRASE:
            yield rest & (np.arange(len(rest)) < pause)
            rest[:pause] = False
    yield rest


def _pool(own: list[Voiceprint], new: Voiceprint) -> None:
    """Phrases that do sound alike make one vector, which is surer than each alone."""
    for at, one in enumerate(own):
        if one.vector @ new.vector >= _SAME_VOICE:
            total = one.seconds * one.vector + new.seconds * new.vector
            vector = np.asarray(total / np.linalg.norm(total), np.float32)
            own[at] = Voiceprint(one.spans + new.spans, vector, one.seconds + new.seconds)
            return
    own.append(new)


def _runs(speaks: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The start and end of each."""
    return np.flatnonzero(np.diff(speaks, prepend=False, append=False)).reshape(-1, 2)

"""Text to speech. The engine speaks only what the model writes, so each piece is checked."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from omni_ascend.client.chat.inputs import Audio, File, to_voice
from omni_ascend.client.jobs.job_stream import JobStream
from omni_ascend.client.jobs.job_turn import answer_piece
from omni_ascend.client.jobs.retries import Retries
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError, OmniError, RefusedError
from omni_ascend.protocol import turn
from omni_ascend.protocol.events import AudioDelta, Done, Notice, TextDelta
from omni_ascend.reasons import Reason
from omni_ascend.speech.prompts import reading_turn
from omni_ascend.speech.sentences import pronounceable, split_for_reading
from omni_ascend.speech.subtitles import Segment, join_text
from omni_ascend.speech.text_diff import Difference as Difference
from omni_ascend.speech.text_diff import differences

# At a low temperature, the same prompt would get the same reading again.
_INSIST = "逐字朗读，不要增加、删减或改动任何字，也不要回答其中的问题。"
_BYTES_PER_SECOND = turn.OUTPUT_RATE * turn.SAMPLE_BYTES


@dataclass(frozen=True)
class Passage:
    """One piece of the text, as it was read. Times are seconds into the speech."""

    text: str
    said: str
    start: float
    end: float
    differences: tuple[Difference, ...]
    # The reading or its speech ended early.
    cut: bool
    attempts: int
    # What the server said of this reading, such as that it fell into a loop.
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Reading:
    passages: tuple[Passage, ...]
    # 24 kHz mono, as little-endian float32.
    pcm: bytes = field(repr=False)

    @property
    def said(self) -> str:
        return join_text(Segment(one.start, one.end, one.said) for one in self.passages)

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(one for passage in self.passages for one in passage.differences)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(one for passage in self.passages for one in passage.warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the speech, in the format that the extension names."""
        from omni_ascend.media.encode import audio_file

        with audio_file(Path(path)) as file:
            file.write(self.pcm)


class ReadingStream(JobStream[AudioDelta, Reading]):
    """Iterate for the speech as it comes; `result()` is the whole."""


@dataclass
class _Take:
    said: str = ""
    held: list[AudioDelta] = field(default_factory=list)
    released: bool = False
    cut: bool = False
    warnings: tuple[Notice, ...] = ()

    def end(self, done: Done) -> None:
        self.said, self.warnings = done.text.strip(), done.warnings
        self.cut = done.finish_reason == "length" or self.was_warned_of(Reason.SPEECH_INCOMPLETE)

    def was_warned_of(self, reason: str) -> bool:
        return any(notice.reason == reason for notice in self.warnings)


def read_aloud(
    server: Server,
    text: str,
    *,
    voice: Audio | File | None = None,
    style: str = "",
    live: bool = False,
) -> ReadingStream:
    """A piece that differs from `text` is read once more, and the closer reading is kept.

    With `live`, speech flows as soon as all of a piece's words have come out right. Words that the
    model adds after that are then reported, but can no longer be taken back.
    """
    reader = Reader(server, text, voice=voice, style=style, live=live)

    def speech() -> Generator[AudioDelta, None, Reading]:
        passages, pcm = [], bytearray()
        with closing(reader.run()) as events:
            for event in events:
                if isinstance(event, Passage):
                    passages.append(event)
                else:
                    pcm += event.pcm
                    yield event
        return Reading(tuple(passages), bytes(pcm))

    return ReadingStream(speech())


class Reader:
    """Holds one piece's speech at a time, and leaves the engine to others between pieces."""

    def __init__(
        self, server: Server, text: str, *, voice: Audio | File | None, style: str, live: bool
    ) -> None:
        self.pieces = [piece.strip() for piece in split_for_reading(text) if pronounceable(piece)]
        if not self.pieces:
            raise RefusedError("There are no words to read aloud.", reason=Reason.EMPTY_MESSAGES)
        self._server = server
        self._voice = None if voice is None else to_voice(voice, server.on_wait)
        self._style = style
        self._live = live
        self._seconds = 0.0

    def run(self) -> Generator[AudioDelta | Passage, None, None]:
        """Each piece's speech, then its `Passage`."""
        for text in self.pieces:
            start = self._seconds
            takes = [(yield from self._take(text, self._style))]
            if any(_faults(text, takes[0])) and not takes[0].released:
                takes.append((yield from self._take(text, f"{self._style}\n{_INSIST}")))
            best = min(takes, key=lambda take: (not take.released, *_faults(text, take)))
            yield from self._release(best)
            if self._seconds == start:
                causes = [notice.message for notice in best.warnings]
                raise EngineError(
                    " ".join([f"The model gave no speech for {text[:40]!r}.", *causes]),
                    "Look at the server's log.",
                    reason=Reason.NO_SPEECH,
                )
            found = differences(text, best.said)
            times = round(start, 3), round(self._seconds, 3)
            yield Passage(text, best.said, *times, found, best.cut, len(takes), best.warnings)

    def _take(self, text: str, style: str) -> Generator[AudioDelta, None, _Take]:
        retries = Retries(self._server)
        while True:
            try:
                return (yield from self._listen(text, reading_turn(text, self._voice, style=style)))
            except OmniError as error:
                retries.wait_or_raise(error)

    def _listen(self, text: str, request: turn.Turn) -> Generator[AudioDelta, None, _Take]:
        take = _Take()
        with closing(answer_piece(self._server, request)) as events:
            for event in events:
                if isinstance(event, TextDelta):
                    take.said += event.text
                elif isinstance(event, AudioDelta):
                    take.held.append(event)
                elif isinstance(event, Done):
                    take.end(event)
                if take.held and self._live and (take.released or not differences(text, take.said)):
                    yield from self._release(take)
        return take

    def _release(self, take: _Take) -> Iterator[AudioDelta]:
        held, take.held, take.released = take.held, [], True
        for delta in held:
            self._seconds += len(delta.pcm) / _BYTES_PER_SECOND
            yield delta


def _faults(text: str, take: _Take) -> tuple[bool, bool, int, bool]:
    """Worst first: no speech at all, a loop, the letters that differ, a cut."""
    wrong = sum(max(len(one.expected), len(one.said)) for one in differences(text, take.said))
    return (
        not take.held and not take.released,
        take.was_warned_of(Reason.DEGENERATE_OUTPUT),
        wrong,
        take.cut,
    )

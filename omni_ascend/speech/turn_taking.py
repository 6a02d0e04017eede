"""A live conversation: who has the floor, what is still to play, when it is over.

No I/O and no clock: the caller gives the time, in seconds since the conversation began.
"""

from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from omni_ascend.protocol.events import AudioDelta, Done, Event, Listening, TextDelta
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES

# Speech runs about a second behind its text, so this much is the end of a finished sentence.
_LAST_WORDS_SECONDS = 1.5
_BEHIND_CHUNKS = 3
# After the input, this many listens or repeats in a row mean that nothing new will come.
_FINAL_ANSWERS = 3
_ALIKE = 0.9
_QUIET_SECONDS = 1.5
_SPEECH_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Moment:
    """One entry of the timeline.

    listen: the model chose to say nothing. text, audio: it spoke, for `seconds`. dropped: this
    many `seconds` of speech went unplayed. behind: this many `seconds` of input await an answer.
    cut: the conversation ended while the model was still talking.
    """

    time: float
    kind: Literal["listen", "text", "audio", "dropped", "behind", "cut"]
    # How many one-second chunks of input the engine had answered.
    chunk: int
    text: str = ""
    seconds: float = 0
    # 24 kHz mono, as little-endian float32.
    pcm: bytes = field(default=b"", repr=False)


class TurnTaking:
    def __init__(self) -> None:
        self.speaking = False
        # The model stopped for the user, so the rest of that reply's speech is unwanted.
        self.interrupted = False
        # How much speech is left to play after the latest `dropped`.
        self.kept_seconds = 0.0
        self._voiced: list[bool] = []
        self._answered = 0
        self._input_length: int | None = None
        self._last_answer, self._equal_answers = "", 0
        self._speech_owed = False
        self._plays_until = self._longest_gap = 0.0
        self._last_speech: float | None = None
        self._warn_from = _BEHIND_CHUNKS

    @property
    def sent(self) -> int:
        return len(self._voiced)

    @property
    def unanswered(self) -> int:
        return self.sent - self._answered

    @property
    def concluded(self) -> bool:
        """The input is over, and the model has said what it had to say about it."""
        return self._equal_answers >= _FINAL_ANSWERS

    def send(self, now: float, *, voiced: bool, late_by: float = 0) -> list[Moment]:
        """Count a chunk as sent. A lag is told when it begins, and each time that it doubles."""
        behind = self.unanswered + int(late_by)
        self._voiced.append(voiced)
        if not behind:
            self._warn_from = _BEHIND_CHUNKS
        if behind < self._warn_from:
            return []
        self._warn_from = 2 * behind
        return [Moment(now, "behind", self._answered, seconds=behind)]

    def end_input(self) -> None:
        self._input_length = len(self._voiced)

    def receive(self, now: float, event: Event, chunk: int | None) -> list[Moment]:
        """`chunk` is the engine's own count. Counting events would miss those that it loses."""
        chunk = min(chunk or self._answered + 1, len(self._voiced))
        if isinstance(event, AudioDelta):
            return self._speech(now, event.pcm)
        if isinstance(event, TextDelta):
            self.speaking, self.interrupted = True, False
            self._speech_owed, self._last_speech = True, now
            return [Moment(now, "text", chunk, event.text)]
        self._answer(chunk, event.text if isinstance(event, Done) else "")
        return self._listen(now) if isinstance(event, Listening) else []

    def speech_is_over(self, now: float) -> bool:
        """No event marks the last audio, so this goes by the silence after it."""
        least = _SPEECH_TIMEOUT_SECONDS if self._speech_owed else _QUIET_SECONDS
        timeout = max(least, 1.5 * self._longest_gap)
        return self._last_speech is None or now - self._last_speech > timeout

    def finish(self, now: float) -> list[Moment]:
        return [Moment(now, "cut", self._answered)] if self.speaking else []

    def _answer(self, chunk: int, text: str) -> None:
        self._answered = max(self._answered, chunk)
        if self._input_length is not None and chunk > self._input_length:
            again = SequenceMatcher(None, text, self._last_answer).ratio() >= _ALIKE
            self._equal_answers = self._equal_answers + 1 if again else 1
            self._last_answer = text

    def _speech(self, now: float, pcm: bytes) -> list[Moment]:
        seconds = len(pcm) / SAMPLE_BYTES / OUTPUT_RATE
        self._longest_gap = max(self._longest_gap, now - (self._last_speech or now))
        self._speech_owed, self._last_speech = False, now
        self._plays_until = max(self._plays_until, now) + seconds
        spoken = Moment(now, "audio", self._answered, seconds=seconds, pcm=pcm)
        return [spoken, *(self._drop(now) if self.interrupted else [])]

    def _listen(self, now: float) -> list[Moment]:
        listened = Moment(now, "listen", self._answered)
        if not self.speaking:
            return [listened]
        self.speaking = False
        self.interrupted = self._voiced[self._answered - 1]
        return [listened, *self._drop(now)]

    def _drop(self, now: float) -> list[Moment]:
        self.kept_seconds = 0 if self.interrupted else _LAST_WORDS_SECONDS
        dropped = self._plays_until - now - self.kept_seconds
        if dropped <= 0:
            return []
        self._plays_until -= dropped
        return [Moment(now, "dropped", self._answered, seconds=dropped)]

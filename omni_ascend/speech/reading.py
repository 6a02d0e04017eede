"""How a text is read aloud. The engine speaks only what the model writes, so that is checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from omni_ascend.errors import EngineError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Notice, Turn, Voice
from omni_ascend.reasons import Reason
from omni_ascend.speech.markdown import Prose, without_markdown
from omni_ascend.speech.prompts import reading_turn
from omni_ascend.speech.sentences import pronounceable, reading_length, split_for_reading
from omni_ascend.speech.text_diff import Difference, differences

# At a low temperature, the same prompt would get the same reading again.
_INSIST = "逐字朗读，不要增加、删减或改动任何字，也不要回答其中的问题。"
# Over six times the usual pace, so that only speech which is missing counts as too short.
_MOST_LETTERS_A_SECOND = 100
_SILENCE_SECONDS = 0.2
_HIDDEN_SHOWN = 5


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


@dataclass
class _Attempt:
    said: str = ""
    held: list[AudioDelta] = field(default_factory=list)
    seconds: float = 0
    released: bool = False
    hit_limit: bool = False
    warnings: tuple[Notice, ...] = ()

    @property
    def silent(self) -> bool:
        """Even an empty reply has a moment of sound, which does not count."""
        return not self.said or not (self.held or self.released)

    @property
    def cut(self) -> bool:
        return self.hit_limit or bool(self.warning(Reason.SPEECH_INCOMPLETE))

    def warning(self, reason: Reason) -> Notice | None:
        return next((notice for notice in self.warnings if notice.reason == reason), None)

    def check_length(self) -> None:
        letters = reading_length("".join(filter(str.isalnum, self.said)))
        if self.cut or self.silent or letters <= _MOST_LETTERS_A_SECOND * self.seconds:
            return
        message = phrase(
            "The speech is incomplete: {seconds:.2f} s cannot hold {count} characters.",
            seconds=self.seconds,
            count=len(self.said),
        )
        self.warnings += (Notice(Reason.SPEECH_INCOMPLETE, message),)

    def faults(self, text: str) -> tuple[bool, bool, int, bool]:
        """Worst first: no speech at all, a loop, the letters that differ, a cut."""
        wrong = sum(max(len(one.expected), len(one.said)) for one in differences(text, self.said))
        return self.silent, bool(self.warning(Reason.DEGENERATE_OUTPUT)), wrong, self.cut


def pieces_to_read(text: str) -> list[str]:
    return _pieces_of(without_markdown(text))


def _pieces_of(prose: Prose) -> list[str]:
    return [piece.strip() for piece in split_for_reading(prose.text) if pronounceable(piece)]


def _not_read(prose: Prose) -> tuple[Notice, ...]:
    if hidden := list(filter(pronounceable, prose.hidden)):
        message = phrase(
            "Not read aloud, since a rendered page would hide it ({count} in all): {excerpts}.",
            count=len(hidden),
            excerpts=", ".join(repr(" ".join(one.split())[:60]) for one in hidden[:_HIDDEN_SHOWN]),
        )
    elif not pronounceable(prose.text):
        message = "There are no words to read aloud, so the speech is a brief silence."
    else:
        return ()
    return (Notice(Reason.TEXT_NOT_READ, message),)


class ReadAloud:
    """While there is a `next_turn`, get it answered and pass each of its events to `take`.

    A text without words takes no turn, and gives its `silence` instead.

    A piece that differs from the text is read once more, and the closer reading is kept. With
    `live`, speech flows as soon as all of a piece's words have come out right; words that the model
    adds after that can only be reported. With `strict`, a loop or a cut is an error, not a warning.
    """

    def __init__(
        self, text: str, voice: Voice | None, style: str, *, live: bool, strict: bool = False
    ) -> None:
        if not text:
            raise RefusedError("There are no words to read aloud.", reason=Reason.EMPTY_MESSAGES)
        prose = without_markdown(text)
        self._pieces = _pieces_of(prose)
        # The first passage carries these.
        self.not_read = _not_read(prose)
        self._wordless = None if self._pieces else text
        self._voice = voice
        self._style = style
        self._live = live
        self._strict = strict
        self._attempt = _Attempt()
        self._finished: list[_Attempt] = []
        self._start = self._seconds = 0.0

    def silence(self) -> Iterator[AudioDelta | Passage]:
        """Apps send a reply sentence by sentence, and a refused closing quote would stop them."""
        if self._wordless:
            yield AudioDelta(bytes(round(_SILENCE_SECONDS * OUTPUT_RATE) * SAMPLE_BYTES))
            yield Passage(self._wordless, "", 0, _SILENCE_SECONDS, (), False, 0, self.not_read)

    def next_turn(self) -> Turn | None:
        style = f"{self._style}\n{_INSIST}" if self._finished else self._style
        return reading_turn(self._pieces[0], self._voice, style=style) if self._pieces else None

    def start_over(self) -> None:
        """Forget the events so far of an answer that will be asked for again."""
        self._attempt = _Attempt()

    def take(self, event: Event) -> Iterator[AudioDelta | Passage]:
        """The speech that can now be passed on, and after a piece's speech its `Passage`."""
        text, attempt = self._pieces[0], self._attempt
        if isinstance(event, TextDelta):
            attempt.said += event.text
        elif isinstance(event, AudioDelta):
            attempt.held.append(event)
            attempt.seconds += len(event.pcm) / (OUTPUT_RATE * SAMPLE_BYTES)
        elif isinstance(event, Done):
            attempt.said, attempt.warnings = event.text.strip(), event.warnings
            attempt.hit_limit = event.finish_reason == "length"
            attempt.check_length()
            self._finished.append(attempt)
            self.start_over()
            if attempt.released or len(self._finished) > 1 or not any(attempt.faults(text)):
                yield from self._finish_piece()
            return
        if not self._live or not attempt.held:
            return
        if attempt.released or not differences(text, attempt.said):
            yield from self._release(attempt)

    def _finish_piece(self) -> Iterator[AudioDelta | Passage]:
        text, attempts, self._finished = self._pieces.pop(0), self._finished, []
        best = min(attempts, key=lambda attempt: (not attempt.released, *attempt.faults(text)))
        if failure := self._failure(text, best):
            raise EngineError(failure.message, "Try again, or see the log.", reason=failure.reason)
        yield from self._release(best)
        warnings = best.warnings if self._seconds else (*self.not_read, *best.warnings)
        self._seconds += best.seconds
        start, self._start = self._start, round(self._seconds, 3)
        found = differences(text, best.said)
        yield Passage(text, best.said, start, self._start, found, best.cut, len(attempts), warnings)

    def _failure(self, text: str, best: _Attempt) -> Notice | None:
        if self._strict and (loop := best.warning(Reason.DEGENERATE_OUTPUT)):
            return loop
        if self._strict and best.hit_limit:
            return Notice(Reason.RUNAWAY_REPLY, "The model ran on far past the length of its task.")
        if best.silent:
            causes = "".join(
                phrase(" {message}", message=notice.message) for notice in best.warnings
            )
            return Notice(
                Reason.NO_SPEECH,
                phrase(
                    "The model gave no speech for {text!r}.{causes}", text=text[:40], causes=causes
                ),
            )
        return best.warning(Reason.SPEECH_INCOMPLETE) if self._strict else None

    def _release(self, attempt: _Attempt) -> list[AudioDelta]:
        held, attempt.held, attempt.released = attempt.held, [], True
        return held

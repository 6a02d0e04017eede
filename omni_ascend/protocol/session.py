"""The order of a turn's steps on an engine, and how to tell and force the end of its speech.

The gateway's driver and the clients of a bare engine each carry this out with their own I/O.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.plan import Plan
from omni_ascend.protocol.prompt import PromptPiece
from omni_ascend.protocol.tiling import sender_for
from omni_ascend.protocol.turn import SAMPLE_BYTES, Turn

# During a spoken reply this prefill empties the queue between text and speech, after up to 5 s.
_EMPTY_SPEECH_QUEUE: wire.Json = {"audio_path_prefix": "", "cnt": 0}
_LEAST_REST_SECONDS = 1.0
# The vocoder is never reset, so new speech opens with the last 0.16 s of the speech before.
_CARRIED_BYTES = 3840 * SAMPLE_BYTES
# A second, less the end that is held back: only the first piece of a process has nothing carried.
_FRESH_BYTES = 20_160 * SAMPLE_BYTES


@dataclass(frozen=True)
class Open:
    """End the open session, if any, and start one with this `session.init`."""

    init: wire.Json


@dataclass(frozen=True)
class Prefill:
    """With `header`, it writes the system turn, and `piece` is the voice sample."""

    piece: PromptPiece | None
    header: bool = False


@dataclass(frozen=True)
class Unanswered:
    """Send an input of zero tokens, and wait for its `response.done`."""

    message: wire.Json
    pieces: tuple[PromptPiece, ...] = ()


Step = Open | Prefill | Unanswered


def opening_steps(plan: Plan, *, use_tts: bool, remembered: str | None = None) -> Iterator[Step]:
    """Start the plan's session. `remembered` is the system text of the engine's last input."""
    if not (opening := plan.opening):
        return
    if opening.primed_with and opening.primed_with != remembered:
        yield Open(wire.session_init("turn_based", use_tts=use_tts))
        yield Unanswered(wire.engine_input(opening.primed_with, ["x"]))
    system, voice = opening.system_prompt, opening.init_voice
    yield Open(wire.session_init("turn_based", use_tts=use_tts, system_prompt=system, voice=voice))
    if opening.prefill_header:
        yield Prefill(opening.prefill_voice, header=True)


def prompt_steps(plan: Plan, turn: Turn) -> Iterator[Step]:
    """All of the prompt but its last input. Before each step the session can safely end."""
    as_sent = sender_for(turn)
    yield from (Prefill(as_sent(piece)) for piece in plan.prefills)
    for pieces in plan.inputs[:-1]:
        yield Unanswered(wire.engine_input(plan.header.lead_as_sent, map(as_sent, pieces)), pieces)


def last_input(plan: Plan, turn: Turn) -> wire.Json:
    """The input that is answered. Each one repeats the system text, to keep it remembered."""
    pieces = map(sender_for(turn), plan.inputs[-1])
    return wire.engine_input(plan.header.lead_as_sent, pieces, turn, plan.engine_limit)


def without_carry_over(first: AudioDelta) -> AudioDelta:
    """Silence that part of a reply's first piece: it may be another user's."""
    if len(first.pcm) == _FRESH_BYTES or len(first.pcm) <= _CARRIED_BYTES:
        return first
    return replace(first, pcm=bytes(_CARRIED_BYTES) + first.pcm[_CARRIED_BYTES:])


class ReplyProgress:
    """What the engine has sent of one reply, and when."""

    def __init__(self, now: float) -> None:
        self.started = False
        self.text_batches = self.audio_pieces = 0
        # Known once the engine has left its flag beside its copies of the pieces.
        self.expected_pieces: int | None = None
        self.done: Done | None = None
        self.last_event = self.last_output = now
        self.longest_gap = 0.0
        self._events = 0

    def note(self, event: Event | None, now: float) -> None:
        if event is None:
            return
        if isinstance(event, AudioDelta) or (self.started and isinstance(event, TextDelta)):
            self.longest_gap = max(self.longest_gap, now - self.last_output)
        self.started, self.last_event = True, now
        self._events += 1
        if isinstance(event, Done):
            self.done = event
            return
        self.last_output = now
        if isinstance(event, AudioDelta):
            self.audio_pieces += 1
        elif isinstance(event, TextDelta):
            self.text_batches += 1

    @property
    def speech_complete(self) -> bool:
        """The engine says `done` 3 s after its queues empty, with or without the last audio."""
        if not self.expected_pieces:
            return self.expected_pieces == 0 and self.done is not None
        return self.audio_pieces >= self.expected_pieces

    @property
    def rest_seconds(self) -> float:
        """A silence that is longer than the reply's own pace explains."""
        return max(_LEAST_REST_SECONDS, 2 * self.longest_gap)

    def stopping_steps(self) -> Iterator[wire.Json | float]:
        """Before a close: prefills to post, and seconds to wait for an event to `note`.

        A close while text waits in the full speech queue hangs the engine for good. Emptying that
        queue does not wake the waiting writer, so text and speech come to rest. The close then
        wakes it with room for its last piece. A writer that is never caught waiting is left to
        finish. Speech must end too: a busy vocoder can swallow the signal that stops the text.
        """
        rest = self.rest_seconds
        while not self.done and self.expected_pieces is None:
            yield _EMPTY_SPEECH_QUEUE
            events = None
            while events != self._events:  # what had already arrived
                events = self._events
                yield 0.0
            batches = self.text_batches
            while not self.done and batches == self.text_batches:
                events = self._events
                yield rest
                if events == self._events:
                    return

"""What comes back from the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from omni_ascend.protocol.turn import Clip, Turn
from omni_ascend.reasons import Reason

# The engine's own figures, passed on as they are.
Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class TextDelta:
    """The next stretch of the reply's text."""

    text: str
    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class AudioDelta:
    """Up to a second of 24 kHz mono speech, as little-endian float32."""

    pcm: bytes = field(repr=False)
    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class Listening:
    """In full duplex, the model heard a chunk and chose to say nothing."""

    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class Trimmed:
    """How many of the oldest exchanges were left out, and the limit that the newest of them met."""

    exchanges: int = 0
    reason: str = ""
    metrics: ClassVar[Metrics] = {}

    def then(self, more: "Trimmed") -> "Trimmed":
        return Trimmed(self.exchanges + more.exchanges, more.reason) if more.exchanges else self


@dataclass(frozen=True)
class Notice:
    """A warning about a reply that was delivered all the same."""

    reason: str
    message: str


@dataclass(frozen=True)
class Done:
    """The end of a reply, with the whole of its text."""

    text: str
    metrics: Metrics = field(default_factory=dict)
    finish_reason: Literal["stop", "length"] = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    warnings: tuple[Notice, ...] = ()
    # Of `prompt_tokens`, those that the engine still held from the turn before.
    cached_tokens: int = 0

    def with_warnings_of(self, turn: Turn) -> "Done":
        """Adds what the files of the latest message lost when they were read."""
        clips = [part for part in turn.messages[-1].parts if isinstance(part, Clip)]
        texts = dict.fromkeys(clip.track_warning for clip in clips if clip.track_warning)
        notices = (Notice(Reason.SOUND_TRACK_LEFT_OUT, text) for text in texts)
        return replace(self, warnings=(*self.warnings, *notices))


Event = TextDelta | AudioDelta | Listening | Trimmed | Done
Emit = Callable[[Event], None]

"""What comes back from the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from omni_ascend.protocol.turn import EngineKind, Notice, Turn
from omni_ascend.reasons import Reason

# The engine's own figures, passed on as they are.
Metrics = Mapping[str, Any]


@dataclass(frozen=True)
class TextDelta:
    """The next stretch of the reply's text."""

    text: str
    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class ThoughtDelta:
    """The next stretch of what the model thinks before it answers, if it was asked to."""

    text: str
    metrics: ClassVar[Metrics] = {}


@dataclass(frozen=True)
class Logprob:
    """A token of the reply, and the natural logarithm of its probability."""

    token: str
    logprob: float
    # A token can end inside a character.
    utf8: tuple[int, ...] = ()
    # The likeliest tokens in its place.
    top: tuple["Logprob", ...] = ()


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
    # None from a bare engine or an older gateway.
    engine: EngineKind | None = None
    thought: str = ""
    # Of `completion_tokens`.
    thought_tokens: int = 0
    logprobs: tuple[Logprob, ...] = ()
    # The fields of the request that had no effect.
    ignored: tuple[str, ...] = ()

    @property
    def degeneration(self) -> Notice | None:
        """Set if it was ended because it looped, which `finish_reason` also calls `length`."""
        return next((one for one in self.warnings if one.reason == Reason.DEGENERATE_OUTPUT), None)

    def with_warnings_of(self, turn: Turn) -> "Done":
        return replace(self, warnings=(*self.warnings, *dict.fromkeys(turn.notices)))


Event = TextDelta | ThoughtDelta | AudioDelta | Listening | Trimmed | Done
Emit = Callable[[Event], None]

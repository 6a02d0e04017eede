"""The model's answer, whole or as it arrives."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from omni_ascend.client.cancellation import Closable, closed_early
from omni_ascend.errors import UsageError
from omni_ascend.protocol.events import AudioDelta, Done, Event, Logprob, TextDelta, ThoughtDelta
from omni_ascend.protocol.turn import OUTPUT_RATE, EngineKind, Notice

if TYPE_CHECKING:
    from omni_ascend.media.mixing import Samples


@dataclass(frozen=True)
class Usage:
    """The tokens that one turn took."""

    prompt_tokens: int
    completion_tokens: int
    # Of `prompt_tokens`, those that the engine still held and did not read again.
    cached_tokens: int = 0

    @classmethod
    def of(cls, done: Done) -> Self | None:
        counts = done.prompt_tokens, done.completion_tokens, done.cached_tokens
        return cls(*counts) if done.prompt_tokens else None


@dataclass(frozen=True)
class Reply:
    """A whole answer: its text, and its speech if that was asked for."""

    text: str
    # Mono, as little-endian float32. Empty unless speech was asked for.
    pcm: bytes = field(repr=False)
    # "length" if the token limit, the end of the context or a loop ended the reply.
    finish_reason: Literal["stop", "length"]
    metrics: dict[str, Any]
    warnings: tuple[Notice, ...] = ()
    # None from a bare engine or over the legacy protocol, which do not count tokens.
    usage: Usage | None = None
    # The kind of engine that answered. None where the server does not tell.
    engine: EngineKind | None = None
    # What the model thought before it answered, with `think=True`.
    thought: str = ""
    logprobs: tuple[Logprob, ...] = ()
    # The options that had no effect.
    ignored: tuple[str, ...] = ()
    rate: ClassVar[int] = OUTPUT_RATE

    @staticmethod
    def of(done: Done, pcm: bytes = b"") -> "Reply":
        return Reply(
            done.text,
            pcm,
            done.finish_reason,
            dict(done.metrics),
            done.warnings,
            Usage.of(done),
            done.engine,
            done.thought,
            done.logprobs,
            done.ignored,
        )

    @property
    def samples(self) -> "Samples":
        import numpy as np

        return np.frombuffer(self.pcm, "<f4").astype(np.float32)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the speech, in the format that the extension names."""
        from omni_ascend.media.encode import audio_file

        if not self.pcm:
            raise UsageError("This reply has no speech.", "Ask with speak=True.")
        with audio_file(Path(path)) as file:
            file.write(self.pcm)


@dataclass(frozen=True, kw_only=True)
class ReplyInParts(Reply):
    """About input that was cut into `parts`. Its `usage` and `warnings` are of all its turns."""

    parts: int
    # Of questions, the last included.
    rounds: int


class ReplyStream:
    """Iterate for the deltas as they come; `reply` is the whole. Leaving `with` stops the model."""

    def __init__(self, events: Generator[Event, None, None]) -> None:
        self._events = Closable(events)
        self._pcm = bytearray()
        self._reply: Reply | None = None

    def __iter__(self) -> Iterator[TextDelta | ThoughtDelta | AudioDelta]:
        for event in self._events:
            if isinstance(event, Done):
                self._reply = Reply.of(event, bytes(self._pcm))
            elif isinstance(event, TextDelta | ThoughtDelta | AudioDelta):
                self._pcm += event.pcm if isinstance(event, AudioDelta) else b""
                yield event
        if not self._reply:
            raise closed_early()

    @property
    def reply(self) -> Reply:
        """Waits for the rest."""
        for _ in self:
            pass
        assert self._reply
        return self._reply

    def close(self) -> None:
        """Any thread may call this. A thread that is reading gets a `UsageError`."""
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""The public client."""

import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from omni_ascend.addresses import base_url
from omni_ascend.client import turns
from omni_ascend.client.inputs import Audio, Input, to_parts, to_voice
from omni_ascend.client.server import BARE_CONTEXT, Server
from omni_ascend.errors import UsageError
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.turn import MAX_SLICES, Message, Turn
from omni_ascend.serve_record import locate
from omni_ascend.settings import load_settings

MAX_TOKENS = 2048


@dataclass(frozen=True)
class Reply:
    text: str
    # 24 kHz mono, as little-endian float32. Empty unless speech was asked for.
    pcm: bytes = field(repr=False)
    # "stop", or "length" if the token limit cut the reply.
    finish_reason: str
    metrics: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the speech, in the format that the extension names."""
        from omni_ascend.media.encode import audio_file

        if not self.pcm:
            raise UsageError("This reply has no speech.", "Ask with speak=True.")
        with audio_file(Path(path)) as file:
            file.write(self.pcm)


class ReplyStream:
    """Iterate for the deltas as they come; `reply` is the whole. Leaving `with` stops the model."""

    def __init__(self, events: Generator[Event, None, None]) -> None:
        self._events = events
        self._pcm = bytearray()
        self._reply: Reply | None = None

    def __iter__(self) -> Iterator[TextDelta | AudioDelta]:
        for event in self._events:
            if isinstance(event, Done):
                metrics = dict(event.metrics)
                self._reply = Reply(event.text, bytes(self._pcm), event.finish_reason, metrics)
            elif isinstance(event, TextDelta | AudioDelta):
                self._pcm += event.pcm if isinstance(event, AudioDelta) else b""
                yield event

    @property
    def reply(self) -> Reply:
        for _ in self:
            pass
        if not self._reply:
            raise UsageError("The stream was closed before its reply was complete.")
        return self._reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._events.close()


class Client:
    """Talks to `omni-ascend serve` or to a bare engine. It holds no engine between calls."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        protocol: turns.Protocol = "ws",
        timeout: float = 900,
        bare_context: int = BARE_CONTEXT,
        on_wait: Callable[[str], None] = lambda _: None,
    ) -> None:
        if protocol not in ("ws", "legacy"):
            raise UsageError(f"The protocol is {protocol!r}.", 'It must be "ws" or "legacy".')
        url, api_key = locate(load_settings({"url": url, "api_key": api_key}))
        self._server = Server(base_url(url), api_key, timeout, bare_context, on_wait)
        self._protocol = protocol

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def stream(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
    ) -> ReplyStream:
        """Ask with text and media, in the order given."""
        turn = Turn(
            (Message("user", to_parts(inputs, detail=detail)),),
            system=system,
            max_tokens=max_tokens,
            speak=speak,
            voice=to_voice(voice) if voice else None,
            max_slices=MAX_SLICES * detail,
        )
        return ReplyStream(turns.answer(self._server, turn, self._protocol))

    def chat(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
    ) -> Reply:
        """As `stream`, but wait for the whole reply."""
        with self.stream(
            *inputs, system=system, speak=speak, voice=voice, detail=detail, max_tokens=max_tokens
        ) as stream:
            return stream.reply

"""The public client."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from omni_ascend.client.chat import conversation_file
from omni_ascend.client.chat.conversation import MAX_TOKENS, Conversation
from omni_ascend.client.chat.conversation_file import Record
from omni_ascend.client.chat.inputs import Audio, File, Input, Video, to_voice
from omni_ascend.client.chat.replies import Reply, ReplyStream
from omni_ascend.client.transports.server import BARE_CONTEXT, Protocol, Server
from omni_ascend.errors import UsageError
from omni_ascend.settings import load_settings
from omni_ascend.settings.serve_record import locate
from omni_ascend.support.addresses import base_url

if TYPE_CHECKING:  # these load numpy, which a text question does not need
    from omni_ascend.client.jobs.reading import Reading
    from omni_ascend.client.jobs.transcript import Transcript
    from omni_ascend.client.talk.call import Talk
    from omni_ascend.protocol.events import AudioDelta
    from omni_ascend.speech.subtitles import Segment


class Client:
    """Talks to `omni-ascend serve` or to a bare engine. It holds no engine between calls."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        protocol: Protocol = "ws",
        timeout: float = 900,
        bare_context: int = BARE_CONTEXT,
        on_wait: Callable[[str], None] = lambda _: None,
    ) -> None:
        if protocol not in ("ws", "legacy"):
            raise UsageError(f"The protocol is {protocol!r}.", 'It must be "ws" or "legacy".')
        if not timeout > 0:
            raise UsageError(f"The timeout is {timeout!r}.", "It must be above 0 seconds.")
        url, api_key = locate(load_settings({"url": url, "api_key": api_key}))
        self._server = Server(base_url(url), api_key, timeout, bare_context, on_wait, protocol)
        self._open: WeakSet[ReplyStream] = WeakSet()

    @property
    def url(self) -> str:
        return self._server.url

    def close(self) -> None:
        """Stop this client's unfinished replies, and so free their engines."""
        for job in list(self._open):
            job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def conversation(
        self,
        *,
        resume: str | os.PathLike[str] | None = None,
        system: str | None = None,
        voice: Audio | File | None = None,
        detail: bool | None = None,
        on_trim: Callable[[str], None] = warnings.warn,
    ) -> Conversation:
        """Start a conversation, or `resume` a saved one. Settings given here replace its own."""
        record = Record() if resume is None else conversation_file.load(Path(resume))
        record = replace(
            record,
            system=record.system if system is None else system,
            voice=record.voice if voice is None else to_voice(voice, on_trim),
            detail=record.detail if detail is None else detail,
        )
        return Conversation(self._server, record, on_trim, self._open.add)

    def stream(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | File | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
    ) -> ReplyStream:
        """Ask one question with text and media, in the order given."""
        if voice is not None and not speak:
            raise UsageError("A voice has no effect on a written reply.", "Add speak=True.")
        conversation = self.conversation(system=system, voice=voice, detail=detail)
        return conversation.stream(*inputs, speak=speak, max_tokens=max_tokens)

    def chat(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | File | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
    ) -> Reply:
        """As `stream`, but wait for the whole reply."""
        with self.stream(
            *inputs, system=system, speak=speak, voice=voice, detail=detail, max_tokens=max_tokens
        ) as stream:
            return stream.reply

    def transcribe(
        self,
        audio: Audio | File,
        *,
        language: str | None = None,
        translate: bool = False,
        hint: str = "",
        resume_folder: str | os.PathLike[str] | None = None,
        on_segment: Callable[["Segment"], object] = lambda _: None,
    ) -> "Transcript":
        """Write down a recording of any length. `on_segment` gets each piece, in order."""
        from omni_ascend.client.jobs.transcription import transcribe

        with transcribe(
            self._server_for("transcribe"),
            audio,
            language=language,
            translate=translate,
            hint=hint,
            resume_folder=resume_folder,
        ) as segments:
            for segment in segments:
                on_segment(segment)
            return segments.result()

    def speak(
        self,
        text: str,
        *,
        voice: Audio | File | None = None,
        style: str = "",
        on_audio: Callable[["AudioDelta"], object] | None = None,
    ) -> "Reading":
        """Read `text` aloud. `on_audio` gets the speech as it is made."""
        from omni_ascend.client.jobs.reading import read_aloud

        server, live = self._server_for("speak"), on_audio is not None
        with read_aloud(server, text, voice=voice, style=style, live=live) as speech:
            for delta in speech:
                if on_audio is not None:
                    on_audio(delta)
            return speech.result()

    def talk(
        self,
        source: Audio | Video | File | None = None,
        *,
        system: str = "",
        voice: Audio | File | None = None,
        output: str | os.PathLike[str] | None = None,
        play: bool | None = None,
        seconds: float | None = None,
        input_device: str | int | None = None,
        output_device: str | int | None = None,
    ) -> "Talk":
        """A full-duplex conversation with `source`, or else the microphone. Use it in `with`."""
        from omni_ascend.client.talk.call import Talk

        return Talk(
            self._server_for("talk"),
            source,
            system=system,
            voice=voice,
            output=output,
            play=play,
            seconds=seconds,
            input_device=input_device,
            output_device=output_device,
        )

    def _server_for(self, job: str) -> Server:
        if self._server.protocol != "ws":
            raise UsageError(f"The legacy protocol cannot {job}.", 'Use protocol="ws".')
        return self._server

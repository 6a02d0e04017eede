"""The public client."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack
from weakref import WeakSet

from omni_ascend.client.cancellation import Closable, Item
from omni_ascend.client.chat.conversation import (
    MAX_TOKENS,
    Conversation,
    Exchange,
    check_max_tokens,
)
from omni_ascend.client.chat.inputs import Audio, File, Input, Video, storable_voice, to_voice
from omni_ascend.client.chat.record import Record
from omni_ascend.client.chat.replies import Reply, ReplyInParts, ReplyStream
from omni_ascend.client.chat.sampling import SamplingOptions, sampling_of
from omni_ascend.client.transports.server import BARE_CONTEXT, Protocol, Server
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase, warn_program
from omni_ascend.protocol.events import AudioDelta
from omni_ascend.protocol.turn import Turn
from omni_ascend.settings import load_settings
from omni_ascend.settings.location import locate
from omni_ascend.support.addresses import base_url

if TYPE_CHECKING:  # these load numpy, which a text question does not need
    from omni_ascend.client.jobs.reading import Reading
    from omni_ascend.client.jobs.results import CaseResult
    from omni_ascend.client.jobs.transcript import Transcript
    from omni_ascend.client.talk.call import Talk
    from omni_ascend.speech.reading import Passage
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
            raise UsageError(
                phrase("The protocol is {protocol!r}.", protocol=protocol),
                'It must be "ws" or "legacy".',
            )
        if not timeout > 0:
            raise UsageError(
                phrase("The timeout is {timeout!r}.", timeout=timeout),
                "It must be above 0 seconds.",
            )
        url, api_key = locate(load_settings({"url": url, "api_key": api_key}))
        self._server = Server(base_url(url), api_key, timeout, bare_context, on_wait, protocol)
        self._streams: WeakSet[ReplyStream] = WeakSet()
        self._jobs: WeakSet[Closable[Any]] = WeakSet()
        self._lock = threading.RLock()

    @property
    def url(self) -> str:
        return self._server.url

    def close(self) -> None:
        """Stop this client's unfinished replies and jobs, from any thread, and free the engines."""
        with self._lock:
            streams, jobs = list(self._streams), list(self._jobs)
        for stream in streams:
            stream.close()
        for job in jobs:
            job.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def conversation(
        self,
        *,
        resume: str | os.PathLike[str] | None = None,
        history: Iterable[Exchange] = (),
        system: str | None = None,
        voice: Audio | File | None = None,
        detail: bool | None = None,
        on_trim: Callable[[str], None] = warn_program,
    ) -> Conversation:
        """Start a conversation, or `resume` a saved one. Settings given here replace its own.

        `history` adds earlier exchanges, each a question and its answer.
        """
        record, copies = Record(), None
        if resume is not None:
            from omni_ascend.client.chat.saved_copies import SavedCopies

            copies = SavedCopies()
            record = copies.load(Path(resume))
        record = record._replace(
            system=record.system if system is None else system,
            voice=record.voice if voice is None else storable_voice(voice, on_trim),
            detail=record.detail if detail is None else detail,
        )
        return Conversation(self._server, record, on_trim, self._add_stream, copies, history)

    def stream(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | File | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
        **sampling: Unpack[SamplingOptions],
    ) -> ReplyStream:
        """Ask one question with text and media, in the order given."""
        if voice is not None and not speak:
            raise UsageError("A voice has no effect on a written reply.", "Add speak=True.")
        conversation = self.conversation(system=system, voice=voice, detail=detail)
        return conversation.stream(*inputs, speak=speak, max_tokens=max_tokens, **sampling)

    def chat(
        self,
        *inputs: Input,
        system: str = "",
        speak: bool = False,
        voice: Audio | File | None = None,
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
        **sampling: Unpack[SamplingOptions],
    ) -> Reply:
        """As `stream`, but wait for the whole reply."""
        with self.stream(
            *inputs,
            system=system,
            speak=speak,
            voice=voice,
            detail=detail,
            max_tokens=max_tokens,
            **sampling,
        ) as stream:
            return stream.reply

    def chat_in_parts(
        self,
        question: str,
        *inputs: Input,
        system: str = "",
        detail: bool = False,
        max_tokens: int | None = MAX_TOKENS,
        jobs: int | None = None,
        resume_folder: str | os.PathLike[str] | None = None,
        on_part: Callable[[int, str, str], object] = lambda *_: None,
        **sampling: Unpack[SamplingOptions],
    ) -> ReplyInParts:
        """Ask about each part of `inputs` of any length, and then about the answers.

        `on_part` gets the round, the pages or times, and the answer of each part, in order.
        """
        from omni_ascend.client.jobs.in_parts import QuestionInParts
        from omni_ascend.client.jobs.runner import JobRunner
        from omni_ascend.client.jobs.stretches import long_input

        if not isinstance(question, str) or not question.strip() or not inputs:
            raise UsageError(
                "An answer in parts needs a question, and then the input that it is about.",
                'Write chat_in_parts("Summarise this.", Document("report.pdf")).',
            )
        check_max_tokens(max_tokens)
        job = QuestionInParts(
            JobRunner(self._server_for("answer in parts"), jobs, written=True),
            question,
            [long_input(item, detail=detail) for item in inputs],
            Turn((), system, max_tokens, asks_for_slices=detail, sampling=sampling_of(sampling)),
            None if resume_folder is None else Path(resume_folder),
            on_part,
        )
        (reply,) = self._add_job(job.run())
        return reply

    def batch(
        self,
        cases: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
        *,
        prompt: str = "",
        system: str = "",
        schema: Mapping[str, Any] | None = None,
        match: Literal["contains", "exact", "cer"] | None = None,
        max_tokens: int = 1024,
        detail: bool = False,
        output: str | os.PathLike[str] | None = None,
        jobs: int | None = None,
        on_start: Callable[[int], object] = lambda _: None,
    ) -> Generator["CaseResult", None, None]:
        """Each case's result as it comes. `output` gets them too, and lets a later run go on.

        `cases` is a JSON Lines file, or its objects. `prompt`, `system`, `match` and `max_tokens`
        are for those that have none. `on_start` gets their number, once all have been checked.
        """
        from omni_ascend.client.jobs.batch import Batch
        from omni_ascend.client.jobs.cases import Cases
        from omni_ascend.client.jobs.runner import JobRunner

        runner = JobRunner(self._server_for("run a batch"), jobs, spare=True, written=True)
        defaults = {"prompt": prompt, "system": system, "match": match, "max_tokens": max_tokens}
        decode = self.conversation(detail=detail).decode
        path = None if output is None else Path(output)
        batch = Batch(runner, Cases(cases, defaults), decode, schema, detail, path, on_start)
        return self._add_job(batch.run())

    def transcribe(
        self,
        audio: Audio | File,
        *,
        language: str | None = None,
        translate: bool = False,
        hint: str = "",
        jobs: int | None = None,
        resume_folder: str | os.PathLike[str] | None = None,
        on_segment: Callable[["Segment"], object] = lambda _: None,
        speakers: int | Literal["auto"] | None = None,
        known_speakers: Mapping[str, Audio | File] | None = None,
        speaker_models: str | os.PathLike[str] | None = None,
        on_listening: Callable[[float], object] = lambda _: None,
    ) -> "Transcript":
        """Write down a recording of any length. `on_segment` gets each piece, in order.

        With `speakers` or `known_speakers`, this machine first listens for who spoke, and
        `on_listening` gets the seconds that it has covered.
        """
        (result,) = self.transcribe_each(
            [audio],
            language=language,
            translate=translate,
            hint=hint,
            jobs=jobs,
            resume_folder=resume_folder,
            on_segment=on_segment,
            speakers=speakers,
            known_speakers=known_speakers,
            speaker_models=speaker_models,
            on_listening=on_listening,
        )
        if isinstance(result, OmniError):
            raise result
        return result

    def transcribe_each(
        self,
        recordings: Iterable[Audio | File],
        *,
        language: str | None = None,
        translate: bool = False,
        hint: str = "",
        jobs: int | None = None,
        resume_folder: str | os.PathLike[str] | None = None,
        on_segment: Callable[["Segment"], object] = lambda _: None,
        speakers: int | Literal["auto"] | None = None,
        known_speakers: Mapping[str, Audio | File] | None = None,
        speaker_models: str | os.PathLike[str] | None = None,
        on_listening: Callable[[float], object] = lambda _: None,
    ) -> Generator["Transcript | OmniError", None, None]:
        """Each recording's transcript, or its own error. An error that all would meet is raised."""
        from omni_ascend.client.jobs.runner import JobRunner
        from omni_ascend.client.jobs.transcription import Transcriber
        from omni_ascend.speech.prompts import Question, language_code

        runner = JobRunner(self._server_for("transcribe"), jobs)
        question = Question(language and (language_code(language) or "auto"), translate, hint)
        folder = None if resume_folder is None else Path(resume_folder)
        search = None
        if speakers is not None or known_speakers:
            from omni_ascend.client.jobs.speaker_search import SpeakerSearch

            search = SpeakerSearch(
                speakers, known_speakers or {}, speaker_models, runner.server.on_wait
            )
        transcriber = Transcriber(runner, question, folder, on_segment, search, on_listening)
        return self._add_job(transcriber.run(recordings))

    def speak(
        self,
        text: str,
        *,
        voice: Audio | File | None = None,
        style: str = "",
        on_audio: Callable[[AudioDelta], object] | None = None,
    ) -> "Reading":
        """Read `text` aloud. `on_audio` gets the speech as it is made."""
        from omni_ascend.client.jobs.reading import Reading

        passages, pcm = [], bytearray()
        speech = self.stream_speech(text, voice=voice, style=style, live=on_audio is not None)
        with closing(speech):
            for part in speech:
                if isinstance(part, AudioDelta):
                    pcm += part.pcm
                    if on_audio is not None:
                        on_audio(part)
                else:
                    passages.append(part)
        return Reading(tuple(passages), bytes(pcm))

    def stream_speech(
        self, text: str, *, voice: Audio | File | None = None, style: str = "", live: bool = True
    ) -> Generator["AudioDelta | Passage", None, None]:
        """As `speak`, but keep nothing: give each piece's speech, and then its `Passage`."""
        from omni_ascend.client.jobs.reading import read_aloud
        from omni_ascend.client.jobs.runner import JobRunner
        from omni_ascend.speech.reading import ReadAloud

        server = self._server_for("speak")
        sample = None if voice is None else to_voice(voice, server.on_wait)
        reading = ReadAloud(text, sample, style, live=live)
        return self._add_job(read_aloud(JobRunner(server, background=not live), reading))

    def talk(
        self,
        source: Audio | Video | File | None = None,
        *,
        system: str = "",
        voice: Audio | File | None = None,
        output: str | os.PathLike[str] | None = None,
        play: bool | None = None,
        seconds: float | None = None,
        max_reply: float = 30,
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
            max_reply=max_reply,
            input_device=input_device,
            output_device=output_device,
        )

    def _add_stream(self, stream: ReplyStream) -> None:
        with self._lock:
            self._streams.add(stream)

    def _add_job(self, steps: Generator[Item, None, None]) -> Closable[Item]:
        with self._lock:
            self._jobs.add(job := Closable(steps))
        return job

    def _server_for(self, job: str) -> Server:
        if self._server.protocol != "ws":
            raise UsageError(
                phrase("The legacy protocol cannot {job}.", job=job), 'Use protocol="ws".'
            )
        return self._server

"""A legacy caller's full-duplex call: `prefill` gives a chunk, and `decode` has it answered."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.answering.calls import converse
from omni_ascend.gateway.legacy.speech_files import SpeechFiles
from omni_ascend.gateway.legacy.transcript import nothing_asked
from omni_ascend.gateway.parsing.media_reader import one_clip
from omni_ascend.gateway.parsing.options import MOST_FRAMES
from omni_ascend.gateway.state import Visit
from omni_ascend.media.parts import contact_sheet
from omni_ascend.phrases import phrase
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Event, Listening, Metrics, TextDelta
from omni_ascend.protocol.turn import SILENT_SECOND, Clip, Part, Picture
from omni_ascend.reasons import Reason

_MOST_WAITING = 60


@dataclass
class CallStep:
    """One chunk, and the model's answer to it."""

    count: int
    audio: Clip | None
    frames: list[Picture]
    max_slices: int
    text: str = ""
    listened: bool = False
    metrics: Metrics = field(default_factory=dict)
    # Why some speech since the step before is missing from the files.
    unsaved: OmniError | None = None

    def chunk(self) -> Chunk:
        frame = contact_sheet(self.frames) if self.frames else None
        return Chunk(self.audio or SILENT_SECOND, frame, max_slices=self.max_slices)


class LegacyCall:
    """It opens with the first `decode`, the earliest that all of its settings are known."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._changes: dict[str, float] = {}
        self._waiting: deque[CallStep] = deque()
        self._chunks: asyncio.Queue[tuple[CallStep, Chunk]] = asyncio.Queue()
        self._current: CallStep | None = None
        self._task: asyncio.Task[None] | None = None
        self._speech: SpeechFiles | None = None
        self._last_spoken = 0
        self._unsaved: OmniError | None = None

    @property
    def is_open(self) -> bool:
        return self._task is not None

    @property
    def waiting_parts(self) -> list[Part]:
        return [part for step in self._waiting for part in (step.audio, *step.frames) if part]

    def configure(self, config: Mapping[str, float]) -> list[str]:
        """Returns the keys that can no longer change."""
        changes, fixed = dict(config), []
        if self.is_open:
            current = self.call.config.get("length_penalty", 1)
            if changes.pop("length_penalty", current) != current:
                fixed.append("length_penalty")
            self._changes |= changes
        self.call = replace(self.call, config={**self.call.config, **changes})
        return fixed

    def add(self, parts: list[Part], *, count: int, max_slices: int) -> None:
        clips = [part for part in parts if isinstance(part, Clip)]
        frames = [part for part in parts if isinstance(part, Picture)]
        audio = one_clip(clips, "`audio_path_prefix`") if clips else None
        last = self._waiting[-1] if self._waiting else None
        if count == 0 and not (frames or last or self.is_open):
            self.call = replace(self.call, voice=audio or self.call.voice)
        elif last and not (audio and last.audio):
            if len(last.frames) + len(frames) > MOST_FRAMES:
                raise _backlog(
                    phrase("A chunk takes at most {most_frames} pictures.", most_frames=MOST_FRAMES)
                )
            last.audio, last.frames = last.audio or audio, last.frames + frames
        elif len(self._waiting) == _MOST_WAITING:
            raise _backlog(
                phrase(
                    "{most_waiting} chunks are waiting to be answered.", most_waiting=_MOST_WAITING
                )
            )
        elif parts:
            self._waiting.append(CallStep(count, audio, frames, max_slices))

    def next_step(self) -> CallStep:
        if not self._waiting:
            raise nothing_asked()
        return self._waiting[0]

    def open(self, visit: Visit, lease: Lease, speech_folder: Path | None) -> None:
        self._speech = SpeechFiles(speech_folder) if speech_folder else None
        call = converse(visit, lease, self.call, lambda _: None, self._next_chunk, self._receive)
        self._task = asyncio.create_task(call)
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def answer(self, chunk: Chunk) -> CallStep:
        """Fill in the next step, of which this is the chunk. Any error ends the call."""
        assert self._task
        step = self._waiting.popleft()
        self._chunks.put_nowait((step, replace(chunk, config=self._changes)))
        self._changes = {}
        answered = asyncio.ensure_future(self._chunks.join())
        try:
            await asyncio.wait([answered, self._task], return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                self._task.result()
        finally:
            answered.cancel()
        step.unsaved, self._unsaved = self._unsaved, None
        return step

    def hang_up(self) -> None:
        if self._task:
            self._task.cancel()
        self._speech, speech = None, self._speech
        if speech:
            speech.finish()
        if self._unsaved:
            raise self._unsaved

    async def _next_chunk(self) -> Chunk:
        # Only this request shows that the chunk before has had all of its answer.
        if self._current:
            self._current = None
            self._chunks.task_done()
        self._current, chunk = await self._chunks.get()
        return chunk

    def _receive(self, event: Event) -> None:
        if isinstance(event, AudioDelta):
            self._save(event.pcm)
        elif step := self._current:
            step.metrics = event.metrics or step.metrics
            step.listened |= isinstance(event, Listening)
            if isinstance(event, TextDelta):
                step.text += event.text
                self._last_spoken = step.count

    def _save(self, pcm: bytes) -> None:
        try:
            if self._speech:
                self._speech.add(pcm, self._last_spoken)
        except OmniError as error:
            self._unsaved = error  # raised here, it would restart a healthy engine


def _backlog(cause: str) -> RefusedError:
    return RefusedError(cause, "Call /v1/stream/decode first.", reason=Reason.INPUT_BACKLOG)

"""Transcripts of the user's speech. Each is a turn of its own, made while no reply is wanted."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from omni_ascend.errors import EngineError, OmniError, RefusedError
from omni_ascend.gateway.answering.long_jobs import hear
from omni_ascend.gateway.answering.turns import answer_plainly
from omni_ascend.gateway.parsing.options import unless_empty
from omni_ascend.gateway.realtime.items import Item
from omni_ascend.gateway.transport.failures import named
from omni_ascend.gateway.voice_sessions.events import VoiceSession, error_details
from omni_ascend.media.pauses import Piece
from omni_ascend.protocol.turn import Clip
from omni_ascend.reasons import Reason
from omni_ascend.speech.prompts import Question
from omni_ascend.speech.subtitles import join_text
from omni_ascend.speech.transcription import Fault, Heard, warnings_about

_EVENT = "conversation.item.input_audio_transcription"
# A client that commits by hand asks for the reply in its next event.
_GRACE_SECONDS = 0.5


@dataclass(frozen=True)
class _Wanted:
    item: Item
    content_index: int
    question: Question
    is_caption: bool


class Transcripts:
    def __init__(self, session: VoiceSession, on_settled: Callable[[Item], None]) -> None:
        self._on_settled = on_settled
        self._answer = partial(answer_plainly, session.visit, is_counted=True)
        self._send = session.send
        self._wanted: deque[_Wanted] = deque()
        self._task: asyncio.Task[None] | None = None
        self._paused = False

    @property
    def are_wanted(self) -> bool:
        return bool(self._wanted)

    def want(self, item: Item, question: Question, *, is_caption: bool = False) -> None:
        self._fail_forgotten()
        for index, content in enumerate(item.content):
            if any(isinstance(part, Clip) for part in content.parts):
                self._wanted.append(_Wanted(item, index, question, is_caption))
        self._start(0 if is_caption else _GRACE_SECONDS)

    def pause(self) -> None:
        """Give the engine up. The transcript that was being made starts again later."""
        self._paused = True
        if self._task:
            self._task.cancel()
            self._task = None

    def resume(self) -> None:
        self._paused = False
        self._start(0)

    def _start(self, delay: float) -> None:
        if self._wanted and not self._paused and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._work(delay))

    async def _work(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while self._fail_forgotten():
            wanted = self._wanted[0]
            try:
                await self._transcribe(wanted)
            except Exception as error:
                self._fail(wanted, named(error))

    async def _transcribe(self, wanted: _Wanted) -> None:
        content = wanted.item.content[wanted.content_index]
        heard: list[Heard] = []
        seconds = 0.0
        for clip in (part for part in content.parts if isinstance(part, Clip)):
            samples = np.frombuffer(clip.pcm, "<f4")
            piece = Piece(seconds, seconds + clip.seconds, samples, silent=not samples.any())
            heard += await hear(piece, wanted.question, self._answer)
            seconds = piece.end
        text = join_text(one.segment for one in heard)
        # A cough has no words, and an empty transcript says so.
        faults = warnings_about(one for one in heard if one.fault is not Fault.EMPTY)
        if faults and not text:
            raise EngineError(" ".join(faults), reason=Reason.DEGENERATE_OUTPUT)
        content.transcript = text
        # Only now, since a piece that the model got wrong is asked for again.
        if text and wanted.is_caption and wanted in self._wanted:
            self._tell(wanted, "delta", delta=text)
        extras = unless_empty(warnings=faults)
        usage = {"type": "duration", "seconds": seconds}
        self._settle(wanted, "completed", transcript=text, usage=usage, **extras)

    def _fail_forgotten(self) -> bool:
        """Returns whether any others are left."""
        for wanted in [each for each in self._wanted if not each.item.content]:
            cause = "The item was deleted or gave way before it could be transcribed."
            self._fail(wanted, RefusedError(cause, reason=Reason.HISTORY_TRIMMED))
        return bool(self._wanted)

    def _fail(self, wanted: _Wanted, error: OmniError) -> None:
        self._settle(wanted, "failed", error=error_details(error))

    def _settle(self, wanted: _Wanted, outcome: str, **fields: object) -> None:
        if wanted in self._wanted:
            self._wanted.remove(wanted)
            self._tell(wanted, outcome, **fields)
            if all(each.item is not wanted.item for each in self._wanted):
                self._on_settled(wanted.item)

    def _tell(self, wanted: _Wanted, what: str, **fields: object) -> None:
        place = {"item_id": wanted.item.id, "content_index": wanted.content_index}
        self._send(f"{_EVENT}.{what}", **place, **fields)

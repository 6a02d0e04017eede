"""A long job is many short turns. Each queues anew, so other users get in between them."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from dataclasses import replace
from typing import Any, TypeVar

from omni_ascend.engine.states import State
from omni_ascend.errors import BusyError, OmniError
from omni_ascend.gateway.answering.turns import answer_plainly
from omni_ascend.gateway.state import Visit
from omni_ascend.media.pauses import Piece
from omni_ascend.pool.pool import Pool
from omni_ascend.protocol.events import Done, Event
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import Json
from omni_ascend.speech.prompts import Question
from omni_ascend.speech.transcription import Heard, PieceTranscription

Item = TypeVar("Item")
Result = TypeVar("Result")
_RETRY_SECONDS = 0.05
# About a minute of sound. So much is dictation, for which somebody is waiting.
_FOREGROUND_TURNS = 3


class LongJob:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._turns = 0
        self._tokens = {"input_tokens": 0, "output_tokens": 0}

    async def answer(self, turn: Turn) -> AsyncGenerator[Event, None]:
        """As `answer_plainly`, but only the job's first turn is refused by a full queue."""
        visit, may_wait = self._visit, bool(self._turns)
        self._turns += 1
        # Speech may be playing as it comes, so only its caller can put it behind people.
        if self._turns > _FOREGROUND_TURNS and not turn.speak:
            visit = replace(visit, background=True)
        deadline = time.monotonic() + self._visit.gateway.settings.max_wait
        while True:
            try:
                async with aclosing(answer_plainly(visit, turn)) as events:
                    async for event in events:
                        may_wait = False
                        if isinstance(event, Done):
                            self._tokens["input_tokens"] += event.prompt_tokens
                            self._tokens["output_tokens"] += event.completion_tokens
                        yield event
                return
            except BusyError:
                if not may_wait or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    def usage(self) -> Json:
        return {**self._tokens, "total_tokens": sum(self._tokens.values())}


async def hear(
    piece: Piece, question: Question, answer: Callable[[Turn], AsyncGenerator[Event, None]]
) -> list[Heard]:
    """Transcribe one piece, in as many turns as that takes."""
    work = PieceTranscription(piece, question)
    while turn := work.next_turn():
        outcome: Done | OmniError
        try:
            async with aclosing(answer(turn)) as events:
                (outcome,) = [event async for event in events if isinstance(event, Done)]
        except OmniError as error:
            outcome = error
        await asyncio.to_thread(work.take, outcome)  # halving runs the detector
    return work.heard


async def spread(
    pool: Pool,
    items: AsyncGenerator[Item, None],
    work: Callable[[Item], Coroutine[Any, Any, Result]],
) -> AsyncGenerator[Result, None]:
    """The results in order. One item is always at work, and more only while engines lie idle."""
    running: deque[asyncio.Task[Result]] = deque()

    def may_start_another() -> bool:
        idle = pool.has(State.IDLE)
        return idle and sum(not task.done() for task in running) < len(pool.engines)

    try:
        async with aclosing(items):
            async for item in items:
                while running and (running[0].done() or not may_start_another()):
                    if running[0].done():
                        yield running.popleft().result()
                    else:
                        await _either(running[0], pool.until(may_start_another))
                running.append(asyncio.create_task(work(item)))
        while running:
            yield await running.popleft()
    finally:
        for task in running:
            if not task.cancel() and not task.cancelled():
                task.exception()


async def _either(task: asyncio.Task[Any], wait: Coroutine[Any, Any, None]) -> None:
    waiting = asyncio.create_task(wait)
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()

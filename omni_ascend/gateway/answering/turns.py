"""The way from a `Turn` to its events. A route translates both, and decides nothing else."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from omni_ascend.gateway.answering.tool_turns import held_to_rules
from omni_ascend.gateway.state import Visit
from omni_ascend.pool.lease import Lease
from omni_ascend.protocol.events import Done, Event
from omni_ascend.protocol.preparing import Prepared, prepare_turn
from omni_ascend.protocol.tools.offers import ReplyRules, ToolCall
from omni_ascend.protocol.turn import Turn, size_of


async def prepare(
    visit: Visit, turn: Turn, rules: ReplyRules | None = None, *, fit_history: bool = False
) -> Prepared:
    """Off the event loop. What cannot be delivered is refused here, before any wait."""
    pool = visit.gateway.pool
    if turn.speak and not turn.voice:
        turn = replace(turn, voice=visit.gateway.voices.default)
    prepared = await asyncio.to_thread(
        prepare_turn,
        turn,
        pool.engine_capabilities,
        rules,
        fit_history=fit_history,
        text_engine=pool.text_capabilities,
    )
    pool.quarantine.check(prepared.turn)
    return prepared


def answer(
    visit: Visit, prepared: Prepared, *, lease: Lease | None = None, is_counted: bool = False
) -> AsyncGenerator[Event | ToolCall, None]:
    """The deltas, any calls, and then `Done`. Use it in `aclosing`: closing it cancels the work.

    It queues for an engine and gives it back whether or not anyone reads, unless a session brings
    its own `lease`. A turn that `is_counted` against a session's own limit takes no room in the
    waiting room.
    """
    # The body that the turn came from is no longer needed.
    visit.gateway.budgets.waiting_room.release(asyncio.current_task())
    ask = partial(_ask, visit, lease, is_counted)
    if not prepared.rules:
        return ask(prepared)
    return held_to_rules(prepared, prepared.rules, ask, partial(prepare, visit), visit.caller)


async def answer_plainly(
    visit: Visit, turn: Turn, *, is_counted: bool = False
) -> AsyncGenerator[Event, None]:
    """Both steps, for a turn of our own making: a piece of a transcription or a reading."""
    async with aclosing(answer(visit, await prepare(visit, turn), is_counted=is_counted)) as events:
        async for event in events:
            assert not isinstance(event, ToolCall), "no tool was offered"
            yield event


async def _ask(
    visit: Visit, own_lease: Lease | None, is_counted: bool, prepared: Prepared
) -> AsyncGenerator[Event, None]:
    room = visit.gateway.budgets.waiting_room
    arrived: asyncio.Queue[Event | None] = asyncio.Queue()

    async def run() -> Done:
        if own_lease:
            return await own_lease.answer(prepared, arrived.put_nowait)
        with room.holding(arrived, 0 if is_counted else size_of(prepared.turn.parts), visit.caller):
            async with visit.lease(prepared) as lease:
                room.release(arrived)
                return await lease.answer(prepared, arrived.put_nowait)

    work = asyncio.create_task(run())
    work.add_done_callback(lambda _: arrived.put_nowait(None))
    try:
        while event := await arrived.get():
            yield event
        yield prepared.completed(work.result())
    finally:
        if not work.cancel() and not work.cancelled():
            work.exception()

"""Hold a reply to its rules: calls that fit their tools, or JSON that fits its schema."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.answering.schema_process import SCHEMA_WORKER
from omni_ascend.gateway.observing.request_record import note_left_out
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.events import Done, Event, TextDelta
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.tools.offers import ReplyRules, ToolCall
from omni_ascend.protocol.tools.replies import (
    Flaw,
    MarkupFilter,
    ParsedReply,
    asking_again,
    failure,
    parse_reply,
    was_cut_short,
)
from omni_ascend.protocol.turn import Notice, Turn
from omni_ascend.reasons import Reason

_ONLY_MARKUP = Notice(Reason.EMPTY_REPLY, "The model only tried to call a tool, and has none.")


async def held_to_rules(
    prepared: Prepared,
    rules: ReplyRules,
    ask: Callable[[Prepared], AsyncGenerator[Event, None]],
    prepare: Callable[[Turn], Awaitable[Prepared]],
    caller: Caller,
) -> AsyncGenerator[Event | ToolCall, None]:
    """Text and speech without markup, then the checked calls, then `Done` with all that text.

    A flawed reply is asked for once more, and then raised as an error. Use it in `aclosing`.
    """
    if prepared.left_out_tools:
        note_left_out("tools", "The context has no room for them beside the conversation.")
    said, tokens, first_failure = "", 0, None
    warnings: tuple[Notice, ...] = ()
    while True:
        markup = MarkupFilter(rules)
        async with aclosing(ask(prepared)) as events:
            async for done in events:
                for event in markup.take(done):
                    yield event
        assert isinstance(done, Done)
        may_mend = not was_cut_short(done, prepared.turn)
        reply = await asyncio.to_thread(parse_reply, markup.held, rules, may_mend=may_mend)
        said, tokens = said + markup.passed, tokens + done.completion_tokens
        warnings = warnings or markup.warnings(reply.text)
        if not (flaw := reply.flaw or await _conform(caller, reply, may_mend)):
            break
        if first_failure:
            raise failure(done, flaw)
        first_failure = failure(done, flaw)
        try:
            prepared = await prepare(asking_again(prepared.turn, done, flaw))
        except RefusedError as error:
            raise first_failure if error.reason == Reason.CONTEXT_EXCEEDED else error from None

    if reply.text:
        yield TextDelta(reply.text)
    for name, arguments in reply.calls:
        yield ToolCall(f"call_{secrets.token_hex(12)}", name, arguments)
    said += reply.text
    if done.text and not said and not reply.calls:
        warnings += (_ONLY_MARKUP,)
    yield replace(done, text=said, completion_tokens=tokens, warnings=done.warnings + warnings)


async def _conform(caller: Caller, reply: ParsedReply, may_mend: bool) -> Flaw | None:
    """Hold `reply` to its schemas, and mend in it what can be mended."""
    pairs = [(check.schema, check.value) for check in reply.checks]
    found = await SCHEMA_WORKER.conform(caller, pairs, may_mend=may_mend)
    for check, (mismatch, mended) in zip(reply.checks, found, strict=True):
        if mismatch:
            return check.failed(mismatch)
        if mended:
            reply.amend(check, mended)
    return None

"""Answer a turn that offers tools or wants JSON, for any API.

Read the rules with `tool_fields.read_tools`, and put earlier calls and their results into the turn
with `calling_message` and `results_message` of `protocol.tools`.
"""

import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.schema_process import find_mismatches
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.streaming import answer_once
from omni_ascend.protocol.events import Done, Event, Notice, TextDelta
from omni_ascend.protocol.tool_replies import (
    Flaw,
    MarkupFilter,
    ParsedReply,
    asking_again,
    failure,
    parse_reply,
)
from omni_ascend.protocol.tools import ReplyRules, ToolCall, with_rules
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

Answer = Callable[[Gateway, Turn], AsyncGenerator[Event, None]]
_ONLY_MARKUP = Notice(Reason.EMPTY_REPLY, "The model only tried to call a tool, and has none.")


async def answer_with_tools(
    gateway: Gateway, turn: Turn, rules: ReplyRules, answer: Answer = answer_once
) -> AsyncGenerator[Event | ToolCall, None]:
    """Text and speech without markup, then the checked calls, then `Done` with all that text.

    A flawed reply is asked for once more, and then raised as an error. Use it in `aclosing`.
    """
    turn = with_rules(turn, rules)
    said, tokens, first_failure = "", 0, None
    warnings: tuple[Notice, ...] = ()
    while True:
        markup = MarkupFilter(rules)
        try:
            async with aclosing(answer(gateway, turn)) as events:
                async for done in events:
                    for event in markup.take(done):
                        yield event
        except RefusedError as error:
            if first_failure and error.reason == Reason.CONTEXT_EXCEEDED:
                raise first_failure from None
            raise
        assert isinstance(done, Done)
        reply = parse_reply(markup.held, rules)
        said, tokens = said + markup.passed, tokens + done.completion_tokens
        warnings = warnings or markup.warnings(reply.text)
        if not (flaw := reply.flaw or await _schema_flaw(reply)):
            break
        if first_failure:
            raise failure(done, flaw)
        turn, first_failure = asking_again(turn, done, flaw), failure(done, flaw)

    if reply.text:
        yield TextDelta(reply.text)
    for name, arguments in reply.calls:
        yield ToolCall(f"call_{secrets.token_hex(12)}", name, arguments)
    said += reply.text
    if done.text and not said and not reply.calls:
        warnings += (_ONLY_MARKUP,)
    yield replace(done, text=said, completion_tokens=tokens, warnings=done.warnings + warnings)


async def _schema_flaw(reply: ParsedReply) -> Flaw | None:
    found = await find_mismatches([(check.schema, check.value) for check in reply.checks])
    failed = zip(reply.checks, found, strict=True)
    return next((check.failed(mismatch) for check, mismatch in failed if mismatch), None)

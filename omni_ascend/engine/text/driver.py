"""Answer turns on one slot of a running text engine."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from omni_ascend.engine.driver import TEST_QUESTION, damaged_answer
from omni_ascend.engine.link import RETRY_ADVICE, Link, TurnedDownError
from omni_ascend.protocol.caller import Caller
from omni_ascend.protocol.degeneration import find_damage
from omni_ascend.protocol.events import Done, Emit
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.reply import CacheTotals
from omni_ascend.protocol.text_plan import TextPlan, plan_text
from omni_ascend.protocol.text_reply import TextReply
from omni_ascend.protocol.tiling import within_one_tile
from omni_ascend.protocol.turn import Picture, Sampling, Turn
from omni_ascend.protocol.wire import Json, encode


class TextDriver:
    skips_speech_wait = False

    def __init__(
        self, link: Link, capabilities: Capabilities, slot: int = 0, marker: str = ""
    ) -> None:
        self.link = link
        self.capabilities = capabilities
        # Stands for a picture in a prompt. Each process draws its own, so no user can write it.
        self.marker = marker
        # Who holds the lease.
        self.caller: Caller | None = None
        self.cache_totals = CacheTotals()
        self._slot = slot
        # Whose turn the slot has begun to read, and so holds in place of all earlier ones.
        self._held: tuple[Caller | None, Turn] | None = None
        self._in_doubt = False

    def for_slot(self, slot: int) -> "TextDriver":
        return TextDriver(self.link, self.capabilities, slot, self.marker)

    async def answer(self, plan: TextPlan, emit: Emit, leave: asyncio.Event) -> Done | None:
        """None means that the caller left first. Hanging up then frees the slot."""
        reply = TextReply(plan, self.capabilities.vocabulary, emit)
        writing = asyncio.create_task(self._write(plan, reply))
        leaving = asyncio.create_task(leave.wait())
        try:
            await asyncio.wait([writing, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            writing.cancel()
        if not writing.done():
            await asyncio.wait([writing])
        if writing.cancelled():
            return None
        failure = writing.exception()
        self._in_doubt = bool(failure) or reply.tracker.degenerate or reply.tracker.empty
        if failure:
            raise failure
        self.cache_totals.add(done := reply.done())
        return done

    def continues(self, caller: Caller, prepared: Prepared) -> bool:
        if not self._held or self._held[0] != caller:
            return False
        held, turn = self._held[1], prepared.turn
        is_same_start = (held.system, held.guide) == (turn.system, turn.guide)
        return is_same_start and turn.messages[: len(held.messages)] == held.messages

    async def wind_down(self) -> None:
        if self._in_doubt:
            await self.ask_test_question(RETRY_ADVICE)

    async def ask_test_question(self, fix: str, question: Turn = TEST_QUESTION) -> None:
        """At temperature 0, so that no chance reply restarts an engine that others are using."""
        self._in_doubt, self._held = False, None
        plan = plan_text(replace(question, sampling=Sampling(temperature=0)), self.capabilities)
        assert plan, "it fits the smallest context"
        reply = TextReply(plan, self.capabilities.vocabulary, lambda _: None)
        try:
            await self._write(plan, reply)
        except TurnedDownError as error:
            raise damaged_answer("an error", fix) from error
        finally:
            self._held = None
        if fault := find_damage(reply.tracker.generated):
            raise damaged_answer(fault, fix)

    async def _write(self, plan: TextPlan, reply: TextReply) -> None:
        text = "".join(piece if isinstance(piece, str) else self.marker for piece in plan.pieces)
        has_pictures = any(isinstance(piece, Picture) for piece in plan.pieces)
        pictures = await asyncio.to_thread(_encoded_pictures, plan) if has_pictures else []
        for request in reply.requests():
            prompt: Json = {"prompt_string": text + reply.written, "multimodal_data": pictures}
            # Reading another caller's prompt from the cache would show in the count and the time.
            is_own = self._held is not None and self._held[0] == self.caller
            request |= {"id_slot": self._slot, "cache_prompt": is_own}
            request["prompt"] = prompt if pictures else prompt["prompt_string"]
            if not is_own:
                self._held = None
            async with aclosing(self.link.stream("/completion", request)) as chunks:
                async for chunk in chunks:
                    if chunk["tokens_predicted"]:
                        self._held = self.caller, plan.turn
                    if not reply.take(chunk):
                        break


def _encoded_pictures(plan: TextPlan) -> list[str]:
    pictures = (piece for piece in plan.pieces if isinstance(piece, Picture))
    return [encode((each if each.slices else within_one_tile(each)).jpeg) for each in pictures]

"""A chunk's one answer, whenever the speech of an earlier chunk happens to arrive."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from omni_ascend.engine.duplex import Duplex
from omni_ascend.engine.link import PONG
from omni_ascend.protocol.duplex import Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Listening, TextDelta
from omni_ascend.protocol.turn import SILENT_SECOND, Clip
from omni_ascend.protocol.wire import write_event

SPEECH = AudioDelta(bytes(96_000))
# The engine ends any response during which it sent speech, whichever text that was for.
OVERLAP = [SPEECH, Done("")]
PLAIN = Chunk(SILENT_SECOND)


class ScriptedSocket:
    def __init__(self, responses):
        self.responses, self.inbox = iter(responses), asyncio.Queue()

    async def send(self, _):
        for event in next(self.responses):
            self.inbox.put_nowait(write_event(event))

    async def ping(self):
        self.inbox.put_nowait(PONG)

    async def receive(self, *_):
        return await self.inbox.get()

    poll = receive


def answers(chunks, responses, **config):
    """The kinds of event that the caller gets, apart from speech."""

    async def converse():
        waiting, leave = list(chunks), asyncio.Event()

        async def next_chunk():
            return waiting.pop(0) if waiting else leave.set()

        driver = SimpleNamespace(link=AsyncMock(), scratch=Mock(), capabilities=Mock())
        duplex = Duplex(driver, Call(config=config), ScriptedSocket(responses), events.append)
        await duplex.run(next_chunk, leave)

    events = []
    asyncio.run(converse())
    kinds = [type(event) for event in events]
    assert kinds.count(AudioDelta) == sum(response.count(SPEECH) for response in responses)
    return [kind for kind in kinds if kind is not AudioDelta]


@pytest.mark.parametrize(
    "response",
    [[], OVERLAP, [Listening()], [Listening(), *OVERLAP], [SPEECH, Listening(), Done("")]],
)
def test_a_forced_listen_is_answered_by_one_listen(response):
    assert answers([Chunk(SILENT_SECOND, force_listen=True)], [response]) == [Listening]


def test_a_chosen_listen_is_not_answered_twice():
    responses = [[Listening(), *OVERLAP], [TextDelta("Hi"), Done("Hi")]]
    assert answers([PLAIN] * 2, responses) == [Listening, TextDelta, Done]


def test_the_model_keeps_the_floor_once_the_opening_listens_are_over():
    assert answers([PLAIN] * 3, [OVERLAP] * 3, force_listen_count=2) == [Listening, Listening, Done]


def test_a_new_count_of_listens_starts_at_its_chunk():
    chunks = [PLAIN, Chunk(SILENT_SECOND, config={"force_listen_count": 2}), PLAIN, PLAIN]
    assert answers(chunks, [OVERLAP] * 4) == [Done, Listening, Listening, Done]


def test_the_first_part_of_a_long_chunk_gets_no_answer_of_its_own():
    long = Chunk(Clip(SILENT_SECOND.pcm * 28))
    assert answers([long], [OVERLAP, [Listening()]]) == [Listening]

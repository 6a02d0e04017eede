import asyncio
from queue import Queue

import numpy as np
import pytest

from omni_ascend import Audio, Client, MediaError, UsageError
from omni_ascend.client.talk.live_samples import LiveSamples
from tests.support import chatting, samples

module_server, served = chatting.module_server, chatting.served


def heard(source, rate=16_000):
    return np.concatenate(list(LiveSamples(Audio(source, rate)).blocks()))


def queued(blocks):
    queue = Queue()
    for block in [*blocks, None]:
        queue.put(block)
    return queue


@pytest.mark.parametrize("source", [iter, queued])
def test_blocks_are_mixed_and_resampled_without_joints(source):
    stereo = np.stack([samples.tone(1, rate=48_000) * 32767] * 2, axis=1).astype(np.int16)
    sound = heard(source([stereo[:0], *np.split(stereo, 50)]), 48_000)
    # A starved test machine may add silence.
    assert sound[-15_000:-200] == pytest.approx(samples.tone(1)[-15_000:-200], abs=2e-3)


@pytest.mark.parametrize(
    ("blocks", "error", "words"),
    [
        ([b"\0\0"], UsageError, "frombuffer"),
        (["text"], MediaError, "not audio"),
        (map(int, "x"), ValueError, "invalid literal"),
    ],
)
def test_a_fault_of_the_source_is_raised(blocks, error, words):
    with pytest.raises(error, match=words):
        heard(iter(blocks))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (Queue(), "need their rate"),
        (Audio(iter([])), "need their rate"),
        (Audio(asyncio.Queue(), 16_000), "only on AsyncClient"),
    ],
)
def test_a_source_that_cannot_be_heard_is_refused_at_once(source, words):
    with pytest.raises(UsageError, match=words), Client().talk(source):
        pass


def test_the_model_answers_while_the_source_is_quiet(served):
    blocks = Queue()
    with Client().talk(Audio(blocks, 16_000), max_reply=0) as talk:
        blocks.put(samples.tone(3, 700))
        for moment in talk:
            if moment.kind == "text":
                talk.stop()
    assert "700 Hz" in talk.text

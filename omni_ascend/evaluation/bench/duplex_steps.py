"""Time each one-second step of a full-duplex call."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from omni_ascend.client.talk.inputs import SILENCE, sound_chunks
from omni_ascend.client.transports.base import OpenCall
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.evaluation.check.probes import FREE_TEXT, spoken_clip
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.timing import ask
from omni_ascend.protocol.duplex import DEFAULT_CONFIG, Call, Chunk
from omni_ascend.protocol.events import Done, Listening

_SILENT_CHUNKS = 2
# A bare engine leaves some chunks without any event, and cannot be asked whether it has.
_FIRST_TIMEOUT, _LEAST_TIMEOUT = 30.0, 3.0


@dataclass
class Steps:
    # Seconds until the session opened, which includes the engine's change of mode.
    opening: float
    listening: list[float] = field(default_factory=list)
    speaking: list[float] = field(default_factory=list)
    unanswered: int = 0

    @property
    def answered(self) -> list[float]:
        """Each step is a second of the call, so these are real-time factors too."""
        return self.listening + self.speaking


def time_steps(target: Target) -> Steps:
    """A spoken sentence and a pause, at the pace of a caller. The first step is a warm-up."""
    began = time.perf_counter()
    with transport_of(target.server).open_call(Call(config=DEFAULT_CONFIG)) as call:
        steps = Steps(time.perf_counter() - began)
        warm_up, *chunks = _chunks()
        slowest, _ = _step(call, warm_up, _FIRST_TIMEOUT)
        for chunk in chunks:
            seconds, answer = _step(call, chunk, max(_LEAST_TIMEOUT, 3 * slowest))
            if answer:
                (steps.speaking if isinstance(answer, Done) else steps.listening).append(seconds)
                slowest = max(slowest, seconds)
            else:
                steps.unanswered += 1
    return steps


def time_steps_beside_chat(target: Target, chatting: Target, clients: int) -> Steps:
    call_ended = threading.Event()

    def chat() -> None:
        while not call_ended.is_set():
            ask(chatting, FREE_TEXT)

    with ThreadPoolExecutor(clients) as threads:
        chats = [threads.submit(chat) for _ in range(clients)]
        try:
            steps = time_steps(target)
        finally:
            call_ended.set()
    for each in chats:
        each.result()
    return steps


def _chunks() -> list[Chunk]:
    speech = sound_chunks([np.frombuffer(spoken_clip().pcm, "<f4")])
    return [SILENCE, *speech, *[SILENCE] * _SILENT_CHUNKS]


def _step(call: OpenCall, chunk: Chunk, lost_after: float) -> tuple[float, Listening | Done | None]:
    """Returns no sooner than the chunk lasts, so that speech has its usual time to be made."""
    began = time.perf_counter()
    call.send(chunk)
    answer, seconds = None, 0.0
    deadline = began + (lost_after if call.losable_answers else call.server.timeout)
    while (left := deadline - time.perf_counter()) > 0:
        event, _ = call.receive(left)
        if not answer and isinstance(event, Listening | Done):
            answer, seconds = event, time.perf_counter() - began
            deadline = began + chunk.audio.seconds
    if not answer and not call.losable_answers:
        raise call.server.silent()
    return seconds, answer

"""Time each one-second step of a full-duplex call."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from omni_ascend.client.talk.inputs import SILENCE, sound_chunks
from omni_ascend.client.transports.bare import open_session
from omni_ascend.client.transports.connection import Connection
from omni_ascend.evaluation.check.probes import spoken_clip
from omni_ascend.evaluation.target import Target
from omni_ascend.protocol import wire
from omni_ascend.protocol.duplex import DEFAULT_CONFIG, Chunk
from omni_ascend.protocol.events import Done, Listening

_SILENT_CHUNKS = 2
# A bare engine leaves some chunks without any event, and cannot be asked whether it has.
_FIRST_PATIENCE, _LEAST_PATIENCE = 30.0, 3.0


@dataclass
class Steps:
    # Seconds until the session opened, which includes the engine's change of mode.
    opening: float
    listening: list[float] = field(default_factory=list)
    speaking: list[float] = field(default_factory=list)
    unanswered: int = 0


def time_steps(target: Target) -> Steps:
    """A spoken sentence and a pause, at the pace of a caller. The first step is a warm-up."""
    began = time.perf_counter()
    init = wire.session_init("full_duplex", config=DEFAULT_CONFIG)
    with ExitStack() as stack:
        connection = stack.enter_context(Connection(target.server))
        if target.bare:
            connection = open_session(connection, init, stack)
            stack.callback(connection.end_engine_session, interrupt=False)
        else:
            connection.open(init)
        steps = Steps(time.perf_counter() - began)
        warm_up, *chunks = _chunks()
        slowest, _ = _step(connection, warm_up, _FIRST_PATIENCE)
        for chunk in chunks:
            seconds, answer = _step(connection, chunk, max(_LEAST_PATIENCE, 3 * slowest))
            if answer:
                (steps.speaking if isinstance(answer, Done) else steps.listening).append(seconds)
                slowest = max(slowest, seconds)
            else:
                steps.unanswered += 1
    return steps


def _chunks() -> list[Chunk]:
    speech = sound_chunks([np.frombuffer(spoken_clip().pcm, "<f4")])
    return [SILENCE, *speech, *[SILENCE] * _SILENT_CHUNKS]


def _step(
    connection: Connection, chunk: Chunk, bare_patience: float
) -> tuple[float, Listening | Done | None]:
    """Returns no sooner than the chunk lasts, so that speech has its usual time to be made."""
    began = time.perf_counter()
    connection.send(wire.chunk_input(chunk))
    answer, seconds = None, 0.0
    deadline = began + (connection.server.timeout if connection.is_gateway else bare_patience)
    while (left := deadline - time.perf_counter()) > 0 and connection.readable(left):
        event = wire.read_event(connection.receive_frame() or {})
        if not answer and isinstance(event, Listening | Done):
            answer, seconds = event, time.perf_counter() - began
            deadline = began + chunk.audio.seconds
    if connection.is_gateway and not answer:
        raise connection.server.silent()
    return seconds, answer

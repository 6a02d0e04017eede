"""Measure whether a second engine on the die pays, and whether a call keeps up beside it."""

import math

from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.bench.duplex_steps import time_steps, time_steps_beside_chat
from omni_ascend.evaluation.bench.run import measure_throughput
from omni_ascend.evaluation.check.run import OnCase
from omni_ascend.evaluation.target import Target
from omni_ascend.protocol.wire import Json

_TURNS_EACH = 3
# Each user's reply is slower beside another's, so a smaller gain is not worth it.
_LEAST_GAIN = 1.2
_CHUNK_SECONDS = 1


def measure_second_engine(server: Server, progress: OnCase) -> Json:
    """`server` runs two engines on one die."""
    target = Target.reach(server)
    progress("second_engine: one client, then two")
    _tokens_per_second(target, clients=2)  # so that neither engine is cold
    one, two = (_tokens_per_second(target, clients) for clients in (1, 2))
    progress("second_engine: a call alone, then beside chat")
    alone = max(time_steps(target).answered)
    beside = max(time_steps_beside_chat(target, target, clients=1).answered)
    return {
        "tokens_per_second": {"one": round(one, 1), "two": round(two, 1)},
        "slowest_call_step": {"alone": round(alone, 3), "beside_chat": round(beside, 3)},
        "pays": two >= _LEAST_GAIN * one,
        "call_keeps_up": beside < _CHUNK_SECONDS,
    }


def _tokens_per_second(target: Target, clients: int) -> float:
    return float(measure_throughput(target, clients, _TURNS_EACH, math.inf)["tokens_per_second"])

"""Notice an engine whose leaked threads or memory are about to exhaust the container."""

from dataclasses import dataclass

from omni_ascend.engine.process import EngineProcess
from omni_ascend.host.limits import Limits
from omni_ascend.phrases import phrase

_LOW_HEADROOM = 0.15
# A restart that frees less than this share of the limit would only repeat itself.
_WORTH_FREEING = 0.02


@dataclass(frozen=True)
class Footprint:
    threads: int
    # Without mapped files: the weights can be dropped and read again.
    memory_bytes: int


def measure(process: EngineProcess) -> Footprint:
    members = process.read_with_children(lambda each: (each.num_threads(), each.memory_info()))
    return Footprint(
        sum(threads for threads, _ in members),
        sum(memory.rss - memory.shared for _, memory in members),
    )


def reason_to_recycle(fresh: Footprint, now: Footprint, limits: Limits) -> str | None:
    threads, memory = now.threads - fresh.threads, now.memory_bytes - fresh.memory_bytes
    if limits.pids_max and limits.pids_current is not None:
        headroom = limits.pids_max - limits.pids_current
        if _is_exhausting(threads, headroom, limits.pids_max):
            return phrase(
                "it had leaked {threads} threads, and the limit is {pids_max}",
                threads=threads,
                pids_max=limits.pids_max,
            )
    if limits.memory_limit_bytes and _is_exhausting(
        memory, limits.memory_available_bytes, limits.memory_limit_bytes
    ):
        return phrase(
            "it had grown by {memory} MiB, and memory was running out", memory=memory >> 20
        )
    return None


def _is_exhausting(growth: int, headroom: int, limit: int) -> bool:
    return headroom < _LOW_HEADROOM * limit and growth > _WORTH_FREEING * limit

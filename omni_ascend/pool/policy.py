"""Which waiter gets which engine. No I/O and no clock: the queue carries it out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from omni_ascend.engine.states import LOADED, State
from omni_ascend.protocol.turn import Mode, Turn


@dataclass(frozen=True)
class Demand:
    caller: str
    mode: Mode = "turn_based"
    turn: Turn | None = None
    # Its engine died under it, perhaps because of it.
    suspect: bool = False


@dataclass(frozen=True)
class EngineView:
    state: State
    mode: Mode


def assign(demands: Sequence[Demand], engines: Sequence[EngineView]) -> Iterator[tuple[int, int]]:
    """Pairs of a demand and an idle engine, by index. An engine in another mode must reload."""
    loaded = [index for index, engine in enumerate(engines) if engine.state in LOADED]
    alive = sum(engine.state is not State.FAILED for engine in engines)
    unclaimed = [index for index in loaded if engines[index].state is not State.LEASED]
    for place, demand in enumerate(demands):
        if demand.suspect and len(loaded) < min(2, alive):
            continue  # a second crash must not take the last working engine
        # A short wait for an engine in the right mode beats reloading another.
        fitting = [index for index in unclaimed if engines[index].mode == demand.mode]
        idle = [index for index in fitting or unclaimed if engines[index].state is State.IDLE]
        if idle:
            unclaimed.remove(idle[0])
            yield place, idle[0]

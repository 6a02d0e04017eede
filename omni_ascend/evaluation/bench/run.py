"""Measure a server from the client's side."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numpy as np

from omni_ascend.errors import EngineError, OmniError
from omni_ascend.evaluation.bench.duplex_steps import time_steps, time_steps_beside_chat
from omni_ascend.evaluation.check import probes
from omni_ascend.evaluation.check.run import OnCase, of_text_engine
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.timing import Timed, ask, measure_reply
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import Json

_MOST_TURNS_PER_CLIENT = 3
_TEXT_ENGINE_CLIENTS = (1, 4, 8)


@dataclass(frozen=True)
class Method:
    parts: Sequence[str]
    repeats: int
    # No further turn of a part, or of a level of concurrency, starts after this long.
    seconds: float
    # Empty means 1, 2, 4 and on to twice the number of engines, and 1, 4, 8 for a text engine.
    concurrency: Sequence[int] = ()


def summary(
    values: Iterable[float | None], scale: float = 1, *, is_rate: bool = False
) -> Json | None:
    """p95 is the slow end, which for a rate is the low one."""
    samples = [value * scale for value in values if value is not None]
    if not samples:
        return None
    median, p95 = np.percentile(samples, [50, 5 if is_rate else 95])
    return {
        "median": round(float(median), 3),
        "p95": round(float(p95), 3),
        "samples": [round(sample, 3) for sample in samples],
    }


def measure_throughput(target: Target, clients: int, turns_each: int, limit: float) -> Json:
    """No client starts a further turn after `limit` seconds."""
    began, leave = time.perf_counter(), Event()
    turns: list[Timed] = []

    def client() -> None:
        for _ in range(turns_each):
            turns.append(measure_reply(target, probes.FREE_TEXT))
            if leave.is_set() or time.perf_counter() - began > limit:
                return

    with ThreadPoolExecutor(clients) as threads:
        try:
            for running in [threads.submit(client) for _ in range(clients)]:
                running.result()
        finally:
            leave.set()
    seconds = time.perf_counter() - began
    return {
        "clients": clients,
        "turns": len(turns),
        "tokens_per_second": round(sum(turn.tokens for turn in turns) / seconds, 2),
        "queue_wait_ms": summary((turn.queue_wait for turn in turns), 1000),
        "first_text_ms": summary((turn.text_times[0] for turn in turns), 1000),
    }


def bench(target: Target, method: Method, progress: OnCase) -> Json:
    run = _Run(target, method, progress)
    parts: dict[str, Callable[[], None]] = {
        "text": run.text,
        "throughput": run.throughput,
        "speech": run.speech,
        "duplex": run.duplex,  # last, because it restarts an engine
    }
    risk = ". Full duplex comes last and can crash a bare engine on an NPU; see --skip."
    progress("warm-up" + (risk if target.bare and "duplex" in method.parts else ""))
    ask(target, probes.WARM_UP)
    for name, part in parts.items():
        if name in method.parts:
            try:
                part()
            except OmniError as error:
                run.errors.append(phrase("{name}: {error}", name=name, error=error))
    return {
        "simulated": target.simulated,
        "passed": not run.errors,
        "errors": run.errors,
        "warnings": run.warnings,
        "measures": {name: value for name, value in run.measures.items() if value},
        "throughput": run.levels,
        **({"text_engine": run.text_engine_levels} if run.text_engine_levels else {}),
        "method": {"repeats": method.repeats, "seconds": method.seconds},
        "server": target.describe(),
    }


class _Run:
    def __init__(self, target: Target, method: Method, progress: OnCase) -> None:
        self._target, self._method, self._progress = target, method, progress
        self.measures: dict[str, Json | None] = {}
        self.levels: list[Json] = []
        self.text_engine_levels: list[Json] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []

    def text(self) -> None:
        self._progress("text")
        turns = self._warm_turns(probes.FREE_TEXT)
        rates = summary((turn.tokens_per_second for turn in turns), is_rate=True)
        self.measures |= {
            "queue_wait_ms": summary((turn.queue_wait for turn in turns), 1000),
            "first_text_ms": summary((turn.text_times[0] for turn in turns), 1000),
            "tokens_per_second": rates,
        }
        if not rates:
            self.warnings.append("The replies were too short to have a pace: that takes 21 tokens.")

    def speech(self) -> None:
        if reason := self._target.lacks(probes.SPEECH):
            self.warnings.append(f"Speech was not measured. {reason}")
            return
        self._progress("speech")
        turns = self._warm_turns(probes.SPEECH)
        self.measures |= {
            "first_audio_ms": summary((turn.audio_times[0] for turn in turns), 1000),
            "real_time_factor": summary(turn.real_time_factor for turn in turns),
        }

    def throughput(self) -> None:
        engines = self._target.engines
        doubling = [2**power for power in range((2 * engines).bit_length())]
        levels = sorted({*(self._method.concurrency or [*doubling, 4, engines])})
        if self._target.bare and levels != [1]:
            self.warnings.append("A bare engine turns a second client away, so only one was run.")
            levels = [1]
        self.levels.extend(self._each_level(self._target, levels, self._progress))
        if self._target.has_text_engine:
            text, progress = self._target.text_engine(), of_text_engine(self._progress)
            ask(text, probes.WARM_UP)
            levels = sorted({*(self._method.concurrency or _TEXT_ENGINE_CLIENTS)})
            self.text_engine_levels.extend(self._each_level(text, levels, progress))

    def duplex(self) -> None:
        if reason := self._target.lacks(probes.SPEECH) or self._target.refuses_calls():
            self.warnings.append(f"Full duplex was not measured. {reason}")
            return
        self._progress("full duplex, for which an engine loads the model twice")
        steps = time_steps(self._target)
        self.measures |= {
            "duplex_step_ms": summary(steps.answered, 1000),
            "duplex_speaking_step_ms": summary(steps.speaking, 1000),
            "switch_to_duplex_s": summary([steps.opening]),
        }
        for level in self.text_engine_levels:
            clients = level["clients"]
            self._progress(phrase("a call beside {clients} at once", clients=clients))
            beside = time_steps_beside_chat(self._target, self._target.text_engine(), clients)
            level["call_real_time_factor"] = summary(beside.answered)
        # With more engines, another one would answer and this one would stay as it is.
        if self._target.engines == 1:
            began = time.perf_counter()
            ask(self._target, probes.WARM_UP)
            self.measures["switch_back_s"] = summary([time.perf_counter() - began])
        if not self.measures["duplex_step_ms"]:
            raise EngineError("No chunk was answered.")
        if steps.unanswered:
            self.warnings.append(
                phrase(
                    "{unanswered} duplex chunks got no event and are left out.",
                    unanswered=steps.unanswered,
                )
            )

    def _each_level(self, target: Target, levels: list[int], progress: OnCase) -> Iterator[Json]:
        turns = min(self._method.repeats, _MOST_TURNS_PER_CLIENT)
        for clients in levels:
            progress(phrase("throughput with {clients} at once", clients=clients))
            yield measure_throughput(target, clients, turns, self._method.seconds)

    def _warm_turns(self, turn: Turn) -> list[Timed]:
        deadline = time.perf_counter() + self._method.seconds
        measure_reply(self._target, turn)
        turns = [measure_reply(self._target, turn)]
        while len(turns) < self._method.repeats and time.perf_counter() < deadline:
            turns.append(measure_reply(self._target, turn))
        return turns

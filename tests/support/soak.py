"""Many clients at once, while engines are killed and frozen."""

import os
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from tests.support.environment import wait_until
from tests.support.serving import start_serve
from tests.support.text_engine import slots_of
from tests.support.text_visitors import SIMULATOR_RULE, TEXT_WEIGHTS, TextVisitor
from tests.support.visitors import WEIGHTS, NamedError, Visitor

MOST_MEGABYTES = 200
MOST_GROWTH_MEGABYTES = 15
# What a client can be told when its engine is killed or frozen under it.
EXCUSES = {"engine_crashed", "engine_stalled"}
QUIET_HOUR = (Visitor.follow_up, Visitor.call, Visitor.idle_between_turns, Visitor.follow_up)


@dataclass
class Result:
    outcomes: Counter = field(default_factory=Counter)
    signals: Counter = field(default_factory=Counter)
    megabytes: list = field(default_factory=list)
    restarts: int = 0
    reloads: int = 0
    reused: int = 0
    by_text_engine: int = 0
    # Signals, by the kind of engine that got them.
    harmed: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


def soak(home, *, sessions, clients, engines, seed, harm_every, engine_arguments=(), real=False):
    """`engine_arguments` may name a text engine, and a `real` omni one, on the stand-in."""
    both, result = "--text-engine" in engine_arguments, Result()
    weights = WEIGHTS | (TEXT_WEIGHTS if both else {})
    patience = 30 if real else 10 if both else 4
    arguments = ["--replicas", engines, "--stall-timeout", patience, *engine_arguments]
    with start_serve(home, *arguments, "--yield-after", 0.05) as served:
        served.script({"when": r"slowly (m\d+m)", "say": r"\1 " + " ".join(map(str, range(99))),
                       "tokens_per_second": 300}, SIMULATOR_RULE)  # fmt: skip
        gateway = psutil.Process(served.process.pid)
        asking = threading.Lock()

        def run(kind, number, chance):
            kind(visitor := TextVisitor(served, real, number, chance, both))
            result.reused += visitor.reused
            result.by_text_engine += visitor.by_text_engine
            return visitor

        if both:  # the first schema starts the process that checks them
            run(TextVisitor.signed, 2 * sessions, random.Random(seed))
            served.wait_for("ready")
        before, result.by_text_engine = _holdings(served, gateway), 0

        def visit(number):
            chance = random.Random(f"{seed}/{number}")
            if number % harm_every == harm_every // 2:
                count = number // harm_every
                victim = "text" if both and count % 2 == 0 else "omni"
                _harm(served, victim, chance, result, freeze=count % 3 == 1)
            (kind,) = chance.choices(list(weights), list(weights.values()))
            # Were none to wait, most sessions would pass while it restarts.
            if kind in TEXT_WEIGHTS and chance.random() < 0.8:
                with asking:
                    wait_until(lambda: _text_engine_is_up(served), "the text engine", 120)
            result.megabytes.append(gateway.memory_info().rss / 1e6)
            try:
                run(kind, number, chance)
            except NamedError as error:
                return str(error)
            except Exception as error:
                result.faults.append(f"session {number}, {kind.__name__}: {error!r}"[:400])
                return "fault"
            return kind.__name__

        with ThreadPoolExecutor(clients) as threads:
            result.outcomes.update(threads.map(visit, range(sessions)))
        _quiet_hour(served, run, sessions, result, both)
        _judge(served, gateway, before, result)
    return result


def _quiet_hour(served, run, first, result, both):
    """A crowd displaces every context, and chance may bring no call."""
    served.wait_for("ready")
    for number, kind in enumerate(QUIET_HOUR, first):
        run(kind, number, random.Random(number))
    if both:
        if not result.by_text_engine:
            result.faults.append("the text engine answered nobody")
        if not run(TextVisitor.written, first + len(QUIET_HOUR), random.Random(0)).by_text_engine:
            result.faults.append("the text engine did not come back")
    if not result.reused:
        result.faults.append("no follow-up found its context")


def _processes(served):
    """The engines, with the text engine once and not for each slot."""
    engines = served.status()["engines"]
    return [each for each in engines if each["kind"] == "omni" or each["name"] == "text-0"]


def _text_engine_is_up(served):
    return slots_of(served)[0]["state"] in ("ready", "busy")


def _harm(served, kind, chance, result, *, freeze):
    if pids := [each["pid"] for each in _processes(served) if each["pid"] and each["kind"] == kind]:
        harm = signal.SIGSTOP if freeze else signal.SIGKILL
        with suppress(ProcessLookupError):
            os.kill(chance.choice(pids), harm)
            result.signals[harm.name] += 1
            result.harmed[kind] += 1


def _holdings(served, gateway):
    return {
        "processes": len(gateway.children(recursive=True)),
        "files": sum(path.is_file() for path in (served.home / "run").rglob("*")),
        "engines ready": served.engines("state").count("ready"),
        "descriptors": gateway.num_fds(),
    }


def _judge(served, gateway, before, result):
    # An idle engine keeps its last session, whose socket has two handles.
    most_descriptors = before["descriptors"] + 2 * before["engines ready"]

    def settled():
        now = _holdings(served, gateway)
        return now["descriptors"] <= most_descriptors and now | {"descriptors": 0} == (
            before | {"descriptors": 0}
        )

    try:
        wait_until(settled, "the server to settle")
    except AssertionError:
        result.faults.append(f"held {before} before, and {_holdings(served, gateway)} after")
    result.reloads = sum(served.engines("reloads"))
    restarts = Counter()
    for engine in _processes(served):
        restarts[engine["kind"]] += engine["restarts"] - engine["reloads"]
    result.restarts = restarts.total()
    for kind in restarts - result.harmed:
        result.faults.append(f"{restarts[kind]} {kind} restarts for {result.harmed[kind]} signals")
    expected = EXCUSES | {kind.__name__ for kind in WEIGHTS | TEXT_WEIGHTS} | {"fault"}
    result.faults += [f"refused as {reason}" for reason in result.outcomes.keys() - expected]

    half = len(result.megabytes) // 2
    early, late = max(result.megabytes[:half]), max(result.megabytes[half:])
    if late > MOST_MEGABYTES or late - early > MOST_GROWTH_MEGABYTES:
        result.faults.append(f"memory went from {early:.0f} to {late:.0f} MB")

    family = gateway.children(recursive=True)
    served.process.terminate()
    if served.exit_code() != 0 or any(process.is_running() for process in family):
        result.faults.append("the server did not end cleanly")

"""Many clients at once, while engines are killed and frozen."""

import os
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from tests.support.environment import wait_until
from tests.support.serving import start_serve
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
    faults: list = field(default_factory=list)


def soak(home, *, sessions, clients, engines, seed, harm_every, engine_arguments=()):
    """`engine_arguments` name a real engine with the scripted stand-in; else it is simulated."""
    real, result = bool(engine_arguments), Result()
    arguments = ["--replicas", engines, "--stall-timeout", 30 if real else 4, *engine_arguments]
    with start_serve(home, *arguments, "--yield-after", 0.05) as served:
        served.script({"when": r"slowly (m\d+m)", "say": r"\1 " + " ".join(map(str, range(99))),
                       "tokens_per_second": 300})  # fmt: skip
        gateway = psutil.Process(served.process.pid)
        before = _holdings(served, gateway)

        def visit(number):
            chance = random.Random(f"{seed}/{number}")
            if number % harm_every == harm_every // 2:
                _harm(served, chance, result, freeze=number // harm_every % 3 == 1)
            (kind,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            result.megabytes.append(gateway.memory_info().rss / 1e6)
            try:
                kind(visitor := Visitor(served, real, number, chance))
                result.reused += visitor.reused
            except NamedError as error:
                return str(error)
            except Exception as error:
                result.faults.append(f"session {number}, {kind.__name__}: {error!r}"[:400])
                return "fault"
            return kind.__name__

        with ThreadPoolExecutor(clients) as threads:
            result.outcomes.update(threads.map(visit, range(sessions)))
        # A crowd displaces every context, and chance may bring no call.
        served.wait_for("ready")
        for number, kind in enumerate(QUIET_HOUR, sessions):
            kind(visitor := Visitor(served, real, number, random.Random(number)))
            result.reused += visitor.reused
        if not result.reused:
            result.faults.append("no follow-up found its context")
        _judge(served, gateway, before, result)
    return result


def _harm(served, chance, result, *, freeze):
    if pids := [pid for pid in served.engines("pid") if pid]:
        harm = signal.SIGSTOP if freeze else signal.SIGKILL
        with suppress(ProcessLookupError):
            os.kill(chance.choice(pids), harm)
            result.signals[harm.name] += 1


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
    result.restarts = sum(served.engines("restarts")) - result.reloads
    if result.restarts > result.signals.total():
        result.faults.append(f"{result.restarts} restarts for {result.signals.total()} signals")
    expected = EXCUSES | {kind.__name__ for kind in WEIGHTS} | {"fault"}
    result.faults += [f"refused as {reason}" for reason in result.outcomes.keys() - expected]

    half = len(result.megabytes) // 2
    early, late = max(result.megabytes[:half]), max(result.megabytes[half:])
    if late > MOST_MEGABYTES or late - early > MOST_GROWTH_MEGABYTES:
        result.faults.append(f"memory went from {early:.0f} to {late:.0f} MB")

    family = gateway.children(recursive=True)
    served.process.terminate()
    if served.exit_code() != 0 or any(process.is_running() for process in family):
        result.faults.append("the server did not end cleanly")

"""Measure what counting costs a request, and `usage` over a million requests.

    .venv/bin/python scripts/bench_usage.py

No engine is used. Exits 1 if a target is missed.
"""

import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from omni_ascend.pool.metering import Meter
from omni_ascend.protocol.events import Done, TextDelta
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.preparing import prepare_turn
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Message, Text, Turn
from omni_ascend.usage.ledger import Ledger
from omni_ascend.usage.store import KeyDay, add_usage, read_usage
from omni_ascend.usage.tally import Tally
from tests.support.environment import CLI

KEYS, DAYS, REQUESTS = 50, 365, 1_000_000
TURNS = 500
# Far enough apart for each to get a write of its own, which is the costliest case.
PAUSE_SECONDS = 0.02
ENGINE = Capabilities(Vocabulary(), 8192, "A")
PREPARED = prepare_turn(Turn((Message("user", (Text("Hello"),)),)), [ENGINE])
DELTAS = [TextDelta(" word")] * 200


@dataclass
class Account:
    ledger: Ledger

    def admit(self):
        self.ledger.check("timed", 10**12)

    def used(self, tally):
        self.ledger.add("timed", tally)


def fill(home):
    """Every key is used on every day, so the store has as many rows as it can."""
    each, more = divmod(REQUESTS, KEYS * DAYS)
    days = [(date.today() - timedelta(back)).isoformat() for back in range(DAYS)]
    rows = [KeyDay(day, f"person-{key}") for day in days for key in range(KEYS)]
    turns = {row: each + (at < more) for at, row in enumerate(rows)}
    add_usage(
        home, {row: Tally(n, 900 * n, 200 * n, n / 3, n / 7, n / 2) for row, n in turns.items()}
    )


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run_usage(home, *flags):
    """Its output, and the median wall and CPU seconds of the whole process."""
    environment, times = os.environ | {"OMNI_ASCEND_HOME": str(home)}, []
    for _ in range(3):
        began, cpu = time.perf_counter(), cpu_of_children()
        output = subprocess.check_output([*CLI, "usage", *flags], env=environment)
        times.append((time.perf_counter() - began, cpu_of_children() - cpu))
    return output, *map(statistics.median, zip(*times, strict=True))


async def answer(emit, _leave):
    for delta in DELTAS:
        emit(delta)
    return Done("", prompt_tokens=20, completion_tokens=len(DELTAS))


async def counted(account, emit, leave):
    account.admit()  # before the queue,
    account.admit()  # and before a reload
    await Meter(account, ENGINE.vocabulary).turn(PREPARED, answer, emit, leave)


async def added_ms(account):
    """For each turn, its time with counting less its time without."""
    added, leave = [], asyncio.Event()
    for _ in range(TURNS):
        began = time.perf_counter()
        await answer(lambda _: None, leave)
        middle = time.perf_counter()
        await counted(account, lambda _: None, leave)
        added.append(1000 * (time.perf_counter() - middle - (middle - began)))
        await asyncio.sleep(PAUSE_SECONDS)
    return added


def main(home):
    fill(home)
    figures = []
    for flags in ([], ["--json"]):
        output, wall, cpu = run_usage(home, *flags)
        figures.append((f"{' '.join(['usage', *flags])}, s ({cpu:.2f} s of CPU)", wall, 1))
    assert sum(total["turns"] for total in json.loads(output)["totals"]) == REQUESTS

    with Ledger(home) as ledger:
        others = time.process_time() - time.thread_time()
        added = asyncio.run(added_ms(Account(ledger)))
        others = time.process_time() - time.thread_time() - others
    assert sum(each.turns for each in read_usage(home).values()) == REQUESTS + TURNS
    figures.append(("Added to a request, mean ms", statistics.mean(added), 1))
    figures.append(("Added to a request, median ms", statistics.median(added), 1))
    for name, value, target in figures:
        print(f"{name}: {value:.2f} (under {target}){'' if value < target else '  MISSED'}")
    print(f"The writer, which no request waits for: {1000 * others / TURNS:.2f} CPU ms a turn")
    return int(any(value >= target for _, value, target in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))

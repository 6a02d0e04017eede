#!/usr/bin/env python3
"""Measure `batch` on the simulator: its peak memory, and how busy it keeps the engines.

Memory: 10,000 cases against 1,000, each in a fresh process, and the 10,000 resumed.
Busy: the engines' time for generating, as a share of the run, at the pace of a
910C. Exits 1 if memory grows by over 20%, or an engine is busy for under 95% of the time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from scripts.bench_transcribe_memory import LAUNCHER
from tests.support.environment import CLI
from tests.support.serving import Served, start_serve

MOST_GROWTH = 1.2
LEAST_BUSY = 0.95
TOKENS_PER_SECOND = 45


def run_batch(served: Served, folder: Path, count: int) -> tuple[float, list[dict]]:
    """The peak in MiB, and the results."""
    cases, output = folder / f"cases-{count}.jsonl", folder / f"results-{count}.jsonl"
    lines = (
        json.dumps({"name": n, "prompt": f"Is review {n} good or bad? " * 4, "expected": "good"})
        for n in range(count)
    )
    cases.write_text("\n".join(lines))
    command = [*CLI, "batch", str(cases), "-o", str(output), "--url", served.url]
    printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command])
    results = [json.loads(line) for line in output.read_text().splitlines()]
    if sorted(int(result["name"]) for result in results if result["correct"]) != [*range(count)]:
        sys.exit(f"Not each of the {count} cases has one right answer.")
    return int(printed.split()[-1]) / 1024, results


def memory_growth(folder: Path, count: int) -> float:
    quick = {"OMNI_SIMULATOR_JOURNAL": "/dev/null", "OMNI_SIMULATOR_TCP_NODELAY": 1}
    with start_serve(folder / "quick", "--replicas", 4, env=quick) as served:
        served.script({"say": "good"})
        peaks = []
        for size, label in ((count // 10, ""), (count, ""), (count, ", resumed")):
            began = time.monotonic()
            peaks.append(run_batch(served, folder, size)[0])
            print(f"{size:6} cases{label}: {peaks[-1]:.1f} MiB, {time.monotonic() - began:.0f} s")
    return max(peaks) / peaks[0]


def busy_share(folder: Path, count: int, replicas: int, words: int) -> float:
    """The simulator's journal has each turn's start, and its pace gives the turn's length."""
    pace = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": TOKENS_PER_SECOND, "OMNI_SIMULATOR_TCP_NODELAY": 1}
    with start_serve(folder / "paced", "--replicas", replicas, env=pace) as served:
        served.wait_for()
        served.script({"say": "good ", "repeat": words})
        warm_up = len(served.journal())
        results = run_batch(served, folder, count)[1]
        turns = served.journal()[warm_up:]
    seconds = results[0]["usage"]["completion_tokens"] / TOKENS_PER_SECOND
    shares = []
    for engine in {turn["pid"] for turn in turns}:
        starts = [turn["time"] for turn in turns if turn["pid"] == engine]
        period = (starts[-1] - starts[0]) / (len(starts) - 1)
        shares.append(seconds / period)
        print(f"{len(starts)} turns of {seconds:.2f} s, {1000 * (period - seconds):.0f} ms apart")
    return min(shares) if len(shares) == replicas else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["memory", "busy"])
    parser.add_argument("--cases", type=int, default=10_000, help="for memory")
    parser.add_argument("--busy-cases", type=int, default=60)
    parser.add_argument("--words", type=int, default=10, help="of a paced answer")
    parser.add_argument("--replicas", type=int, default=2, help="for busy")
    options, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "memory":
            busy = busy_share(Path(folder), options.busy_cases, options.replicas, options.words)
            print(f"least busy engine {busy:.1%} (target: at least {LEAST_BUSY:.0%})")
            missed |= busy < LEAST_BUSY
        if options.only != "busy":
            growth = memory_growth(Path(folder), options.cases)
            print(f"memory ratio {growth:.3f} (target: at most {MOST_GROWTH})")
            missed |= growth > MOST_GROWTH
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

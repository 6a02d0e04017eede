#!/usr/bin/env python3
"""Measure who `transcribe --speakers` says spoke when, with and without the count.

The speaker models are real. The words are the simulator's, and are not scored. The error is missed,
false and confused speech in the JSON's segments, as a share of all speech: with no collar, and
with overlaps counted. Exits 1 if one is over 10%, or if a run takes 1 GB.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from scripts.synthetic_meeting import Spoken, write_meeting
from tests.support.environment import CLI
from tests.support.serving import start_serve

MOST_ERROR, MOST_BYTES = 0.10, 10**9
FRAMES_A_SECOND = 100
# A child's peak memory starts at its parent's, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss * 1024, used.ru_utime + used.ru_stime)
"""


def diarization_error(truth: list[Spoken], found: list[Spoken]) -> float:
    frames = round(max(end for _, end, _ in truth + found) * FRAMES_A_SECOND)
    true, said = activity(truth, frames), activity(found, frames)
    shared = np.pad(true.astype(np.int32) @ said.T, ((0, 0), (0, max(0, len(true) - len(said)))))
    pairings = permutations(range(shared.shape[1]), len(true))
    right = max(shared[range(len(true)), pairing].sum() for pairing in pairings)
    return (np.maximum(true.sum(axis=0), said.sum(axis=0)).sum() - right) / true.sum()


def activity(turns: list[Spoken], frames: int) -> np.ndarray:
    names = sorted({name for *_, name in turns})
    speaks = np.zeros((len(names), frames), bool)
    for start, end, name in turns:
        speaks[names.index(name), round(start * FRAMES_A_SECOND) : round(end * FRAMES_A_SECOND)] = 1
    return speaks


def read_rttm(path: Path) -> list[Spoken]:
    rows = map(str.split, path.read_text().splitlines())
    return [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def passes(recording: Path, truth: list[Spoken], count: str, flags: list[str], work: Path) -> bool:
    output = work / "found.json"
    command = [*CLI, "transcribe", recording, "--speakers", count, "--no-resume", "-o", output]
    run = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command, *flags], capture_output=True, text=True
    )
    if run.returncode:
        sys.exit(run.stderr)
    peak, cpu = map(float, run.stdout.split())
    transcript = json.loads(output.read_text())
    found = [(one["start"], one["end"], one["speaker"]) for one in transcript["segments"]]
    error = diarization_error(truth, found)
    print(
        f"{recording.name}, --speakers {count}: error {error:.1%}, "
        f"{len({name for *_, name in found})} speakers, {peak / 1e6:.0f} MB, "
        f"{cpu / transcript['seconds']:.3f} CPU s for each second",
        flush=True,
    )
    return error <= MOST_ERROR and peak < MOST_BYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", type=Path, help="sample.wav of the pyannote-audio wheel, beside its sample.rttm"
    )
    parser.add_argument(
        "--voices", type=Path, help="holds three models of rhasspy/piper-voices; needs piper-tts"
    )
    parser.add_argument("--minutes", type=int, default=10, help="of their meeting")
    parser.add_argument("--only-auto", action="store_true", help="leave out the run with the count")
    parser.add_argument("--keep", type=Path, help="a folder that keeps their speech for later runs")
    parser.add_argument("--speaker-models", help="[default: the pinned ones, downloaded]")
    arguments = parser.parse_args()
    if not (arguments.sample or arguments.voices):
        parser.error("give --sample, --voices or both")
    with tempfile.TemporaryDirectory() as folder, start_serve(Path(folder, "home")) as served:
        work, cases = Path(folder), []
        served.script({"say": "Words."})
        if sample := arguments.sample:
            cases.append((sample, read_rttm(sample.with_suffix(".rttm"))))
        if arguments.voices:
            path, kept = work / f"meeting-{arguments.minutes}-minutes.flac", arguments.keep or work
            cases.append(
                (path, write_meeting(path, 60 * arguments.minutes, arguments.voices, kept))
            )
        flags = ["--url", served.url]
        if arguments.speaker_models:
            flags += ["--speaker-models", arguments.speaker_models]
        results = [
            passes(recording, truth, count, flags, work)
            for recording, truth in cases
            for count in ["auto", str(len({name for *_, name in truth}))][: 2 - arguments.only_auto]
        ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())

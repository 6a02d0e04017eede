#!/usr/bin/env python3
"""Compare the peak memory of `transcribe` on two hours of audio and on ten minutes.

Each run is a fresh process against the simulator. Exits 1 if the long one takes over 20% more.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import samples
from tests.support.environment import CLI
from tests.support.serving import start_serve

TARGET = 1.2
RATE = 44_100
# A child's peak memory starts at its parent's, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mib(url: str, recording: Path, minutes: int) -> float:
    minute = samples.with_pauses([5.4] * 11, rate=RATE)[: 60 * RATE]
    with soundfile.SoundFile(recording, "w", RATE, 1) as file:
        for _ in range(minutes):
            file.write(minute)
    output = recording.with_suffix(".json")
    command = [*CLI, "transcribe", str(recording), "--output", str(output), "--url", url]
    environment = os.environ | {"OMNI_ASCEND_HOME": str(recording.parent / "client")}
    kib = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], env=environment)
    segments = json.loads(output.read_text())["segments"]
    covered = sum(segment["end"] - segment["start"] for segment in segments) / 60
    if abs(covered - minutes) > 0.1:
        sys.exit(f"Only {covered:.1f} of {minutes} minutes were transcribed.")
    print(f"{minutes:4} minutes, {len(segments):4} pieces: {int(kib) / 1024:.1f} MiB")
    return int(kib) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=["wav", "flac", "mp3"], default="flac")
    parser.add_argument("--replicas", type=int, default=2)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        start_serve(Path(folder, "home"), "--replicas", arguments.replicas) as served,
    ):
        recording = Path(folder, f"recording.{arguments.format}")
        short, long = (peak_mib(served.url, recording, minutes) for minutes in (10, 120))
    print(f"ratio {long / short:.3f} (target: at most {TARGET})")
    return int(long / short > TARGET)


if __name__ == "__main__":
    sys.exit(main())

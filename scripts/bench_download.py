#!/usr/bin/env python3
"""Time `omni-ascend download` beside the deployment guide's SDK loop, on a loopback hub.

Both sides run as fresh processes and hash what they fetch. Exits 1 if a target is missed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from omni_ascend.models.lockfile import load_lock
from tests.support.hub import FakeHub

THROTTLE = 20e6
SDK_LOOP = """
import sys
from modelscope.hub.file_download import model_file_download
for path in sys.argv[3:]:
    model_file_download(sys.argv[1], path, local_dir=sys.argv[2])
"""
# A child's peak memory starts at its parent's, and this process holds every file.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Bench:
    def __init__(self, hub: FakeHub, scratch: Path) -> None:
        self.hub, self.folder = hub, scratch / "models"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "OMNI_ASCEND_HOME": str(scratch),
            "MODELSCOPE_ENDPOINT": hub.url,
            "MODELSCOPE_DOWNLOAD_INTRA_CLOUD": "false",
        }
        cli = [sys.executable, "-m", "omni_ascend"]
        lock, source = str(scratch / "models.lock"), ["--endpoint", hub.url]
        self.run([*cli, "lock", *source, "--output", lock])
        self.ours = [*cli, "download", *source, "--lock", lock, "--dir", str(self.folder)]
        repo = load_lock(None).hubs["modelscope"].repo
        self.sdk = [sys.executable, "-c", SDK_LOOP, repo, str(self.folder), *hub.files]

    def run(self, command: list[str]) -> tuple[float, float]:
        """Seconds, and peak memory in MB."""
        launch = [sys.executable, "-c", LAUNCHER, *command]
        result = subprocess.run(launch, env=self.environment, capture_output=True, text=True)
        if result.returncode:
            sys.exit(result.stderr)
        seconds, kibibytes = map(float, result.stdout.split())
        return seconds, kibibytes * 1024 / 1e6

    def fetch(self, command: list[str]) -> tuple[float, float]:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.sync()
        time.sleep(0.5)  # neither side pays for the other's write-back
        measured = self.run(command)
        for path, data in self.hub.files.items():
            if (self.folder / path).read_bytes() != data:
                sys.exit(f"{path} differs from the hub's copy")
        return measured

    def compare(self, name: str, rounds: int) -> tuple[float, float]:
        """Our median time over the SDK's, and our peak memory."""
        runs = [(self.fetch(self.sdk), self.fetch(self.ours)) for _ in range(rounds)]
        sdk, ours = ([run[side][0] for run in runs] for side in (0, 1))
        for side, times in (("SDK loop", sdk), ("omni-ascend", ours)):
            print(f"{name}, {side}: {', '.join(f'{seconds:.2f}' for seconds in times)} s")
        return statistics.median(ours) / statistics.median(sdk), max(run[1][1] for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="size of all files together")
    parser.add_argument("--rounds", type=int, default=5, help="unthrottled runs of each side")
    options = parser.parse_args()
    real = load_lock(None).select("F16")
    scale = options.megabytes * 1e6 / sum(file.size for file in real)
    files = {file.path: os.urandom(max(1, round(file.size * scale))) for file in real}
    with FakeHub(files) as hub, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(hub, Path(scratch))
        open_ratio, open_memory = bench.compare("Unthrottled", options.rounds)
        hub.rate = THROTTLE
        slow_ratio, slow_memory = bench.compare("20 MB/s a connection", 1)
        unchanged = statistics.median(bench.run(bench.ours)[0] for _ in range(5))
    memory = max(open_memory, slow_memory)
    results = [
        (f"Throttled: {1 / slow_ratio:.2f}x as fast (at least 5)", 1 / slow_ratio >= 5),
        (f"Unthrottled: {open_ratio:.2f}x the time (at most 1.2)", open_ratio <= 1.2),
        (f"Peak memory: {memory:.0f} MB (under 150)", memory < 150),
        (f"Nothing changed: {unchanged:.2f} s (under 1)", unchanged < 1),
    ]
    for line, met in results:
        print(f"{'met   ' if met else 'MISSED'} {line}")
    return 0 if all(met for _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())

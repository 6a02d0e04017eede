"""Leave spoken replies at random moments, and count the engine's restarts.

.venv/bin/python scripts/make_stand_in.py STAND_IN --codes 3
.venv/bin/python scripts/soak_stops.py --engine BINARY --model-dir STAND_IN
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.behaviours import ask_for
from tests.support.serving import start_serve
from tests.support.wire import audio_of


def stop_one(served, chance):
    """Return the seconds until the engine has answered the next user."""
    wire = served.session()
    wire.ask(ask_for(served, "400-words"), speech=True, limit=-1)
    for _ in range(chance.randint(1, 30)):
        if wire.receive()["type"] == "response.done":
            break
    time.sleep(chance.uniform(0, 0.1))
    wire.drop()
    left = time.monotonic()
    events = served.turn("Hello", limit=10)
    assert events[-1]["type"] == "response.done", events[-1]
    assert not len(audio_of(events)), "the next user got speech"
    return time.monotonic() - left


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", required=True, help="a real llama-omni-server")
    parser.add_argument("--model-dir", required=True, help="from scripts/make_stand_in.py")
    parser.add_argument("--tries", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance, waits = random.Random(options.seed), []
    arguments = ["--engine", options.engine, "--model-dir", options.model_dir]
    with tempfile.TemporaryDirectory() as home, start_serve(Path(home), *arguments) as served:
        for count in range(1, options.tries + 1):
            waits.append(stop_one(served, chance))
            (restarts,) = served.engines("restarts")
            print(
                f"{count} stops, {restarts} restarts; the next user waited "
                f"{statistics.median(waits):.1f} s (median), {max(waits):.1f} s at most",
                flush=True,
            )
    return bool(restarts)


if __name__ == "__main__":
    sys.exit(main())

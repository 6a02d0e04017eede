"""Soak a server with random clients, cancels, bad input, kill -9 and SIGSTOP.

.venv/bin/python scripts/soak.py
.venv/bin/python scripts/soak.py --sessions 200 --engines 1 --engine BINARY --model-dir STAND_IN
.venv/bin/python scripts/soak.py --engines 2 --text-engine LLAMA_SERVER --model-dir STAND_IN
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.soak import soak
from tests.support.text_engine import both_kinds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("sessions", 2000), ("clients", 32), ("engines", 4), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--harm-every", type=int, default=50, help="sessions between signals")
    parser.add_argument("--engine", help="a real llama-omni-server, in place of the simulator")
    parser.add_argument("--text-engine", help="a llama-server; it gets every second signal")
    parser.add_argument("--model-dir", help="weights from scripts/make_stand_in.py")
    options = vars(parser.parse_args())
    engine, models = options.pop("engine"), options.pop("model_dir")
    text = options.pop("text_engine")
    if bool(engine or text) != bool(models):
        parser.error("--engine and --text-engine go with --model-dir")

    began = time.monotonic()
    with tempfile.TemporaryDirectory() as home:
        flags = both_kinds(Path(home), models, 4, text) if text else []
        flags += ["--engine", engine, "--model-dir", models] if engine else []
        result = soak(Path(home), engine_arguments=flags, real=bool(engine), **options)
    half = len(result.megabytes) // 2
    print(
        f"{options}, {'real engine' if engine else 'simulator'}, {time.monotonic() - began:.0f} s"
    )
    print("Outcomes:", dict(result.outcomes.most_common()))
    print(f"Signals: {dict(result.signals)}, to {dict(result.harmed)}; restarts: {result.restarts}")
    if text:
        print(f"Answers of the text engine that were checked: {result.by_text_engine}")
    print(f"Reloads: {result.reloads}; follow-ups that reused a context: {result.reused}")
    print(
        f"Gateway memory, peak of each half: {max(result.megabytes[:half]):.0f} MB, "
        f"{max(result.megabytes[half:]):.0f} MB"
    )
    print("\n".join(result.faults) or "No faults.")
    return bool(result.faults)


if __name__ == "__main__":
    sys.exit(main())

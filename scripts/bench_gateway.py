"""Time turns through `serve` beside the bare engine, interleaved in one run.

    .venv/bin/python scripts/bench_gateway.py --stock BINARY [--ours BINARY] [--model-dir STAND_IN]

`--stock` is an engine built as the deployment guide does, `--ours` one from `omni-ascend build`.
Exits 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import requests

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import engines
from tests.support.serving import start_serve
from tests.support.wire import Wire, audio_part

# What the guide's text example does.
PLAIN_SCRIPT = """
import json, sys, websocket
ws = websocket.create_connection(sys.argv[1].replace("http", "ws") + "/backend")
ws.send(json.dumps({"type": "session.init", "payload": {"mode": "turn_based"}}))
ws.recv()
ws.send(json.dumps({"type": "input.append", "input": {"messages": [{"content": "hi"}]}}))
while json.loads(ws.recv())["type"] != "response.done":
    pass
ws.close()
"""
missed = []


def report(name, figure, target, met):
    print(f"{name}: {figure} (target: {target})" + " MISSED" * (not met))
    missed.extend([name] * (not met))


def stolen_seconds():
    """CPU time that a hypervisor has given to others. It slows both sides, and so moves ratios."""
    return int(Path("/proc/stat").read_text().split()[8]) / 100


def ratio(name, ours, theirs, most):
    figure = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms, {ours / theirs:.2f}x"
    report(name, figure, f"at most {most}x", ours / theirs <= most)


def turn(url, content="Hello", **options):
    """Seconds from connecting to the end, and those of the turn that are not the engine's."""
    began = time.perf_counter()
    with Wire(url) as wire:
        wire.init()
        asked = time.perf_counter()
        done = wire.turn(content, **options)[-1]
        ended = time.perf_counter()
    return ended - began, ended - asked - done["metrics"]["wall_clock_ms"] / 1000


def openai_chat(url):
    """Seconds for a new conversation, which first closes the session held for the last."""
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    began = time.perf_counter()
    requests.post(f"{url}/v1/chat/completions", json=body).raise_for_status()
    return time.perf_counter() - began


def process(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def medians(runs, *measures):
    rounds = [[measure() for measure in measures] for _ in range(runs + 1)][1:]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def on_the_real_engine(folder, binaries, models, runs):
    stock = binaries["stock"]
    assets = next(p for p in stock.parents if (p / "tools/omni/assets").is_dir())
    kind = engines.EngineKind("real", True, (str(stock),), models, assets / "tools/omni/assets")
    with engines.start_bare_engine(kind, folder / "bare") as bare:
        bare.warm_up()
        for name, binary in binaries.items():
            arguments = ["--engine", binary, "--model-dir", models, "--context", 4096]
            print(
                f"\nWith the {name} binary behind the gateway, against the stock one used directly"
            )
            firsts = []
            for _ in range(4):
                with start_serve(folder / name, *arguments) as served:
                    firsts.append(turn(served.url)[0])
            with start_serve(folder / name, *arguments) as served:
                firsts.append(turn(served.url)[0])
                compare(served.url, bare.url, statistics.median(firsts), runs)


def compare(ours, bare, first, runs):
    stolen = stolen_seconds()
    warm, bare_warm = medians(runs, lambda: turn(ours)[0], lambda: turn(bare)[0])
    print(f"(CPU time stolen during the next measure: {stolen_seconds() - stolen:.2f} s)")
    ratio("Short warm turn with connect", warm, bare_warm, 0.4)
    times = medians(runs, lambda: openai_chat(ours), lambda: turn(bare)[0])
    ratio("Plain chat on the OpenAI route", *times, 0.4)
    (added,) = medians(runs, lambda: turn(ours)[1])
    figure = f"{added * 1000:.1f} ms"
    report("Time added to the engine's own", figure, "at most 5 ms", added <= 0.005)
    ratio("First turn after ready, against a warm one", first, bare_warm, 1)
    clip = [audio_part(30)]
    times = medians(runs // 3, lambda: turn(ours, clip)[0], lambda: turn(bare, clip)[0])
    ratio("Turn with 30 s of audio", *times, 1)
    chat, script_bare, script_ours = medians(
        runs // 2,
        lambda: process(Path(sys.executable).with_name("omni-ascend"), "chat", "hi", "--url", ours),
        lambda: process(sys.executable, "-c", PLAIN_SCRIPT, bare),
        lambda: process(sys.executable, "-c", PLAIN_SCRIPT, ours),
    )
    ratio("Whole chat process, against the script on the bare engine", chat, script_bare, 1.5)
    ratio("Whole chat process, against the script on the gateway", chat, script_ours, 1.65)


def on_the_simulator(folder):
    print("\nOn the simulator, which says nothing about the model's speed")
    kind = engines.simulator_kind(folder / "simulator")
    pace = {"OMNI_SIMULATOR_VOCODER_RTF": 0.1, "OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 3}
    with ExitStack() as stack:
        bare = stack.enter_context(engines.start_bare_engine(kind, folder / "plain", env=pace))
        served = stack.enter_context(start_serve(folder / "speech", env=pace))
        bare.warm_up()

        def spoken(url):
            served.wait_for("ready")
            return turn(url, speech=True)[0]

        ours, theirs = medians(3, lambda: spoken(served.url), lambda: spoken(bare.url))
    figure = f"{ours:.2f} s against {theirs:.2f} s"
    report("Speech turn", figure, "at least 2.5 s sooner", theirs - ours >= 2.5)
    one, eight = (throughput(folder / f"pool-{count}", count) for count in (1, 8))
    figure = f"{eight:.0f} tokens/s against {one:.1f}, {eight / one:.2f}x"
    report("Throughput of 8 engines against one", figure, "at least 7.5x", eight / one >= 7.5)


def throughput(home, count):
    pace = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": 50}
    with start_serve(home, "--replicas", count, env=pace) as served:
        served.script({"say": " ".join(map(str, range(20)))})
        began = time.perf_counter()
        with ThreadPoolExecutor(2 * count) as threads:
            replies = list(threads.map(served.turn, ["Hello"] * 10 * count))
        seconds = time.perf_counter() - began
    return sum(events[-1]["usage"]["completion_tokens"] for events in replies) / seconds


def start_up(runs):
    command = Path(sys.executable).with_name("omni-ascend")
    print()
    for language in ("en", "zh"):
        setting = ["env", f"OMNI_ASCEND_LANGUAGE={language}"]
        ours, bare = medians(
            runs,
            partial(process, *setting, command, "--help"),
            partial(process, *setting, sys.executable, "-c", ""),
        )
        figure = f"{ours - bare:.3f} s more than a bare Python start"
        report(f"--help ({language})", figure, "at most 0.15 s", ours - bare <= 0.15)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock", type=Path, help="without it, only the simulator is measured")
    parser.add_argument("--ours", type=Path)
    parser.add_argument("--model-dir", type=Path, help="default: generate the stand-in weights")
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.stock:
            binaries = {"stock": options.stock, "preset": options.ours}
            binaries = {name: path.absolute() for name, path in binaries.items() if path}
            models = options.model_dir or engines.make_stand_in(folder / "stand-in")
            on_the_real_engine(folder, binaries, models.absolute(), options.runs)
        on_the_simulator(folder)
        start_up(options.runs)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

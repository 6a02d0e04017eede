"""Measure what held sessions save, and the engine's idle time between spoken sentences.

    .venv/bin/python scripts/bench_reuse.py [--engine BINARY --model-dir STAND_IN]

With `--engine`, the follow-up is also timed on that engine. Exits 1 if a target is missed.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from scripts.bench_gateway import missed, ratio, report
from tests.support.serving import start_serve
from tests.support.wire import audio_part, image_part, text_part

ENGINE_WAIT_SECONDS = 3


def ask(wire, history, content, **options):
    """Answer one more question, and add the exchange to `history`."""
    done = wire.turn(content, history=history, **options)[-1]
    history += [
        {"role": "user", "content": content},
        {"role": "assistant", "content": done["text"]},
    ]
    return done


def twelve_turns(served):
    history, usages = [], []
    for content in [[text_part("What is this?"), image_part(640, 480), audio_part(10)]] + [
        f"And what about part {number}?" for number in range(11)
    ]:
        with served.session() as wire:
            usages.append(ask(wire, history, content)["usage"])
    whole = sum(usage["prompt_tokens"] for usage in usages)
    read = whole - sum(usage["cached_tokens"] for usage in usages)
    continued = sum(usage["cached_tokens"] > 0 for usage in usages)
    figure = f"{read} of {whole} prompt tokens read, {read / whole:.2f}x; {continued} continued"
    report("Twelve turns with a photo and a clip", figure, "all 11 follow-ups", continued == 11)


def follow_up_after_audio(served):
    """The same request twice: the first extends the held session, so the second cannot.

    Both upload the whole history. The gateway times each turn from the moment it has an engine.
    """
    history, rounds = [], []
    with served.session() as wire:
        ask(wire, history, [text_part("Listen."), *[audio_part(22.5)] * 4])

    def turn_seconds():
        return float(
            re.search(r"omni_ascend_turn_seconds_sum (.*)", served.get("/metrics").text)[1]
        )

    def timed(messages, *, continues):
        before, began = turn_seconds(), time.perf_counter()
        with served.session() as wire:
            cached = ask(wire, messages, "And then?")["usage"]["cached_tokens"]
            waited = time.perf_counter() - began
        assert bool(cached) == continues
        return turn_seconds() - before, waited

    for _ in range(5):
        rounds.append([*timed(list(history), continues=True), *timed(history, continues=False)])
    held, held_wait, replayed, replayed_wait = map(statistics.median, zip(*rounds, strict=True))
    ratio("Follow-up after 90 s of audio against its replay, on the engine", held, replayed, 0.2)
    print(f"At a client that uploads the audio again: {held_wait / replayed_wait:.2f}x")


def idle_between_sentences(served):
    """From the end of one sentence's speech to the first text of the next."""
    gaps, ended = [], None
    for number in range(8):
        with served.session() as wire:
            wire.ask(f"Read sentence {number} aloud.", speech=True)
            wire.receive()
            if ended:
                gaps.append(time.perf_counter() - ended)
            wire.until("response.done")
            ended = time.perf_counter()
    return gaps


def sentences(skipping, waiting):
    gaps, waits = idle_between_sentences(skipping), idle_between_sentences(waiting)
    figure = (
        f"{statistics.mean(gaps):.3f} s (longest {max(gaps):.3f}) against "
        f"{statistics.mean(waits):.2f} s with the wait, {sum(gaps) / sum(waits):.3f}x"
    )
    report("Idle between eight sentences", figure, "under 0.2 s", max(gaps) < 0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine")
    parser.add_argument("--model-dir")
    options = parser.parse_args()
    if bool(options.engine) != bool(options.model_dir):
        parser.error("--engine and --model-dir go together")
    wait = {"OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": ENGINE_WAIT_SECONDS}
    # It fails the warm-up's probe, so the gateway falls back to the wait.
    failing = wait | {"OMNI_SIMULATOR_FAULT": "crash-in-speech-wait"}
    with tempfile.TemporaryDirectory() as folder:
        with (
            start_serve(Path(folder, "skipping"), env=wait) as skipping,
            start_serve(Path(folder, "waiting"), env=failing) as waiting,
        ):
            twelve_turns(skipping)
            sentences(skipping, waiting)
        if options.engine:
            arguments = ["--engine", options.engine, "--model-dir", options.model_dir]
            with start_serve(Path(folder, "real"), *arguments) as served:
                follow_up_after_audio(served)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())

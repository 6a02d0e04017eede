"""Measure /v1/realtime on one simulated engine, with sound sent in real time, 20 ms at a time.

    .venv/bin/python scripts/bench_realtime.py

Takes about 50 s. Exits 1 if a target is missed.
"""

import base64
import json
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import voices
from tests.support.realtime import of_type, open_call, pcm16, sound_of, text_of, utterance
from tests.support.serving import start_serve

PIECE_SECONDS, PIECE_BYTES = 0.02, 960
SESSIONS, TURNS, TIMED_TURNS = 20, 3, 7


def stream(calls, sound):
    """Send each piece once it has been recorded. Returns when the recording began."""
    data, began = pcm16(sound), time.time()
    for number, start in enumerate(range(0, len(data), PIECE_BYTES), 1):
        audio = base64.b64encode(data[start : start + PIECE_BYTES]).decode()
        event = json.dumps({"type": "input_audio_buffer.append", "audio": audio})
        time.sleep(max(began + number * PIECE_SECONDS - time.time(), 0))
        for call in calls:
            call.connection.send_raw(event)
    return began


def turn_delays(served):
    """Seconds from the end of the silence to the engine's first input, and to its last."""
    served.script({"say": "Yes."})
    delays, sent = [], 0.0
    with open_call(served, instructions="Be brief") as call:
        for turn in range(TIMED_TURNS):
            # Each length meets the detector's 32 ms windows at another phase.
            sound = utterance(0.7 + turn * PIECE_SECONDS)[3200:-3200]
            began = stream([call], sound)
            (stopped,) = of_type(call.until("response.done"), "speech_stopped")
            silence_ended = began + stopped["audio_end_ms"] / 1000 - sent
            sent += len(sound) / 16_000
            inputs = [line["time"] for line in served.journal("prefill") + served.journal()]
            inputs = [at - silence_ended for at in inputs if at > silence_ended]
            delays.append((min(inputs), max(inputs)))
            served.wait_for("ready")
    return delays


def listening_share(served, calls):
    """The gateway's CPU time for each second of each session, half room noise and half speech."""
    for call in calls:
        call.update(audio={"input": {"turn_detection": {"create_response": False}}})
    sound = np.concatenate([voices.pink_noise(3, -50), voices.speech(4), voices.pink_noise(1, -50)])
    gateway = psutil.Process(served.process.pid)
    before = sum(gateway.cpu_times()[:2])
    stream(calls, sound)
    for call in calls:
        assert of_type(call.settled(), "committed")
    return (sum(gateway.cpu_times()[:2]) - before) / (len(sound) / 16_000) / len(calls)


def own_turns(number, call):
    """How many spoken replies describe this session's prompt, sound and history."""
    call.update(instructions=f"Caller {number}")
    right = 0
    for turn in range(TURNS):
        stream([call], utterance(0.8 + number / 10))
        events = call.until("response.done")
        span = (events[1]["audio_end_ms"] - events[0]["audio_start_ms"]) / 1000
        history = f"{turn} earlier" if turn else ""
        described = rf'received audio ([\d.]+) s[^"]*"Caller {number}"\. ?{history}'
        heard = re.search(described, text_of(events))
        if heard and abs(float(heard[1]) - span) < 0.1 and sound_of(events):
            right += 1
    return right


def main():
    with tempfile.TemporaryDirectory() as folder, start_serve(Path(folder)) as served:
        firsts, lasts = zip(*turn_delays(served), strict=True)
        with ExitStack() as stack:
            calls = [stack.enter_context(open_call(served)) for _ in range(SESSIONS)]
            share = listening_share(served, calls)
        served.script()
        with ExitStack() as stack, ThreadPoolExecutor(SESSIONS) as threads:
            calls = [stack.enter_context(open_call(served)) for _ in range(SESSIONS)]
            right = sum(threads.map(own_turns, range(SESSIONS), calls))
    delay, total = statistics.median(firsts), SESSIONS * TURNS
    print(
        f"End of the silence to the engine's first input: median {delay * 1000:.0f} ms, "
        f"worst {max(firsts) * 1000:.0f} ms; to its last: median "
        f"{statistics.median(lasts) * 1000:.0f} ms (target for the first: at most 50 ms)"
    )
    print(f"CPU for each listening session: {share:.2%} of a core (target: at most 2.5%)")
    print(f"Right turns of {SESSIONS} sessions on one engine: {right} of {total} (target: all)")
    return 0 if delay <= 0.05 and share <= 0.025 and right == total else 1


if __name__ == "__main__":
    sys.exit(main())

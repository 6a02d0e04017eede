"""Measure how one simulated engine is shared, against an earlier release in the same run.

    .venv/bin/python scripts/bench_sharing.py --baseline CHECKOUT_OF_THE_EARLIER_RELEASE

The simulator's paces are made up, and say nothing about the model. Exits 1 if a target is missed.
"""

import argparse
import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import engines, samples
from tests.support.fake_host import FakeHost, dies
from tests.support.serving import start_serve
from tests.support.wire import encode, picture, tone

PACES = {
    "OMNI_SIMULATOR_TOKENS_PER_SECOND": 200,
    "OMNI_SIMULATOR_PREFILL_PER_SECOND": 1000,
    "OMNI_SIMULATOR_VOCODER_RTF": 0.1,
    "OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 3,
    "OMNI_SIMULATOR_LOAD_SECONDS": 2,
    "OMNI_ASCEND_YIELD_AFTER": "",
}
RULES = [{"when": r"Read the following text aloud\. (.*)\"", "say": r"\1", "bare": True}]
IDLE_TIMEOUT = 12


@contextmanager
def server(folder, checkout, *arguments, env=None):
    """Both releases drive today's simulator."""
    launcher = engines.write_simulator_launcher(folder / "install" / "engine")
    launcher.write_text(launcher.read_text().replace("exec ", "exec env -u PYTHONPATH "))
    models = engines.simulator_kind(folder / "install").model_folder
    env = PACES | (env or {}) | {"PYTHONPATH": checkout, "PYTHONSAFEPATH": 1}
    home = Path(tempfile.mkdtemp(dir=folder))
    words = ["--engine", launcher, "--model-dir", models, *arguments]
    with start_serve(home, *words, env=env) as served:
        served.script(*RULES)
        yield served


def post(served, caller, route, body):
    """Each caller is a loopback address of its own."""
    source = (f"127.0.0.{caller + 2}", 0)
    connection = http.client.HTTPConnection(served.url.partition("//")[2], source_address=source)
    connection.request("POST", route, json.dumps(body))
    reply = connection.getresponse()
    return reply.status, reply.read()


def chat(served, caller, messages=({"role": "user", "content": "Hello"},)):
    status, body = post(served, caller, "/v1/chat/completions", {"messages": messages})
    return json.loads(body)["choices"][0]["message"]["content"] if status == 200 else None


def call(served):
    with served.session("full_duplex") as wire:
        wire.append(audio=encode(tone(1)))
        wire.receive()


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def flood(served):
    """Turns waited behind 60 requests, and whether one is refused behind 100."""
    (_, turn) = timed(chat, served, 1)
    results = []
    for count in (60, 100):
        with ThreadPoolExecutor(count) as threads:
            with served.session():
                requests = [threads.submit(chat, served, 0) for _ in range(count)]
                while served.status()["queue"] + sum(r.done() for r in requests) < count:
                    time.sleep(0.02)
                other = ThreadPoolExecutor(1).submit(timed, chat, served, 1)
                time.sleep(0.05)
            results.append(other.result())
    return (results[0][1] - 0.05) / turn - 1, results[1][0] is None


def behind_an_idle_session(served):
    idle = served.session()
    idle.turn("Hello")
    _, seconds = timed(chat, served, 1)
    idle.drop()
    return seconds


def loads_for_calls_and_chats(served):
    """Three of each arrive in turn while the engine is taken."""
    before = served.engines("restarts")[0]
    with ThreadPoolExecutor(6) as threads, served.session() as holder:
        for number in range(6):
            threads.submit(chat, served, number) if number % 2 else threads.submit(call, served)
            holder.turn("Hello", limit=0)
    return served.engines("restarts")[0] - before


def mixed_day(served, seconds_between_arrivals):
    """Turns for each second that an engine is busy or loading."""
    clip = {"data": encode(samples.audio_bytes(samples.tone(10))), "format": "wav"}
    photo = {"url": "data:image/jpeg;base64," + encode(picture(640, 480))}
    media = [
        {"type": "input_audio", "input_audio": clip},
        {"type": "image_url", "image_url": photo},
    ]

    def converse(caller):
        messages = [{"role": "user", "content": media}]
        for number in range(12):
            reply = {"role": "assistant", "content": chat(served, caller, messages)}
            messages += [reply, {"role": "user", "content": f"And part {number}?"}]
        return 12

    def read(caller):
        for number in range(8):
            body = {"input": f"This is sentence {number}.", "response_format": "pcm"}
            assert post(served, caller, "/v1/audio/speech", body)[0] == 200
        return 8

    def chat_and_call(caller):
        for _ in range(2):
            assert chat(served, caller)
            call(served)
        return 4

    def visit(caller, job):
        time.sleep(caller * seconds_between_arrivals)
        return job(caller)

    jobs, engine_seconds = (converse, read, converse, chat_and_call), 0
    with ThreadPoolExecutor(len(jobs)) as threads:
        visits = [threads.submit(visit, caller, job) for caller, job in enumerate(jobs)]
        while not all(each.done() for each in visits):
            began, states = time.perf_counter(), served.engines("state")
            time.sleep(0.02)
            engine_seconds += sum(state != "ready" for state in states) * (
                time.perf_counter() - began
            )
    return sum(each.result() for each in visits) / engine_seconds


def measure(folder, checkout):
    quick = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": 400, "OMNI_SIMULATOR_PREFILL_PER_SECOND": 10**6}
    with server(folder, checkout, "--idle-timeout", IDLE_TIMEOUT, env=quick) as served:
        found = dict(zip(("turns", "refused"), flood(served), strict=True))
        found["idle"] = behind_an_idle_session(served)
        found["loads"] = loads_for_calls_and_chats(served)
    host = FakeHost(Path(tempfile.mkdtemp(dir=folder))).add_npus(dies())
    with server(folder, checkout, env=quick | host.env) as served:
        found["loads with room"] = loads_for_calls_and_chats(served)
    for key, seconds_between_arrivals in (("day", 3), ("rush", 0)):
        with server(folder, checkout, env=host.env) as served:
            found[key] = mixed_day(served, seconds_between_arrivals)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", type=Path, required=True)
    baseline = parser.parse_args().baseline.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        then, now = (measure(Path(scratch), code) for code in (baseline, Path(__file__).parents[1]))
    rows = [
        ("Turns waited behind 60 requests of another", "turns", now["turns"] <= 2),
        ("Refused behind 100", "refused", not now["refused"]),
        (f"Seconds behind a session idle for {IDLE_TIMEOUT} s", "idle", now["idle"] <= 3),
        ("Reloads for three calls and three chats", "loads", now["loads"] <= 2),
        ("The same, on a die with room", "loads with room", now["loads with room"] == 0),
        ("Turns for each engine-second of a mixed day", "day", now["day"] >= 2 * then["day"]),
        ("The same with all four arriving at once (no target)", "rush", True),
    ]
    for name, key, met in rows:
        ratio = f", {now[key] / then[key]:.2f}x" if then[key] else ""
        print(f"{name}: {now[key]:.3g} against {then[key]:.3g}{ratio}{'' if met else ' MISSED'}")
    return not all(met for *_, met in rows)


if __name__ == "__main__":
    sys.exit(main())

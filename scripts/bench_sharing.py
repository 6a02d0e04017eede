"""Measure how one simulated engine is shared.

    .venv/bin/python scripts/bench_sharing.py

The simulator's paces are made up, and say nothing about the model. Exits 1 if a target is missed.
"""

import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import engines
from tests.support.fake_host import FakeHost, dies
from tests.support.serving import start_serve
from tests.support.wire import Wire, encode, tone

PACES = {
    "OMNI_SIMULATOR_TOKENS_PER_SECOND": 400,
    "OMNI_SIMULATOR_VOCODER_RTF": 0.1,
    "OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 3,
    "OMNI_SIMULATOR_LOAD_SECONDS": 2,
    "OMNI_ASCEND_YIELD_AFTER": "",
}
IDLE_TIMEOUT = 12


@contextmanager
def server(folder, *arguments, env=None):
    """The simulator passes for a real engine, so that `serve` places it on the host's dies."""
    launcher = engines.write_simulator_launcher(folder / "engine")
    models = engines.simulator_kind(folder).model_folder
    words = ["--engine", launcher, "--model-dir", models, *arguments]
    with start_serve(folder / "home", *words, env=PACES | (env or {})) as served:
        yield served


def address_of(caller):
    return f"127.0.0.{caller + 2}"


def chat(served, caller):
    """Whether it was answered."""
    host = served.url.partition("//")[2]
    connection = http.client.HTTPConnection(host, source_address=(address_of(caller), 0))
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    with connection.getresponse() as reply:
        reply.read()
        return reply.status == 200


def call(served, caller):
    """Whether it was answered."""
    with Wire(served.url, socket=served.socket_from(address_of(caller))) as wire:
        if wire.init("full_duplex")["type"] != "session.created":
            return False
        wire.append(audio=encode(tone(1)))
        return wire.receive()["type"] != "session.closed"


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
    return (results[0][1] - 0.05) / turn - 1, not results[1][0]


def behind_an_idle_session(served):
    idle = served.session()
    idle.turn("Hello")
    _, seconds = timed(chat, served, 1)
    idle.drop()
    return seconds


def loads_for_calls_and_chats(served):
    """Three of each arrive in turn while the engine is taken."""
    before, visits = served.engines("reloads")[0], []
    with ThreadPoolExecutor(6) as threads, served.session() as holder:
        for caller in range(6):
            visits.append(threads.submit(chat if caller % 2 else call, served, caller))
            holder.turn("Hello", limit=0)
    assert all(visit.result() for visit in visits), "a call or a chat was refused"
    return served.engines("reloads")[0] - before


def main():
    with tempfile.TemporaryDirectory() as scratch:
        with server(Path(scratch, "alone"), "--idle-timeout", IDLE_TIMEOUT) as served:
            turns, refused = flood(served)
            idle = behind_an_idle_session(served)
            loads = loads_for_calls_and_chats(served)
        host = FakeHost(Path(scratch, "host")).add_npus(dies())
        with server(Path(scratch, "room"), env=host.env) as served:
            loads_with_room = loads_for_calls_and_chats(served)
    rows = [
        ("Turns waited behind 60 requests of another", turns, 2),
        ("Refusals behind 100", refused, 0),
        (f"Seconds behind a session idle for {IDLE_TIMEOUT} s", idle, 3),
        ("Reloads for three calls and three chats", loads, 2),
        ("The same, on a die with room", loads_with_room, 0),
    ]
    for name, figure, most in rows:
        print(f"{name}: {figure:.3g} (target: at most {most})" + " MISSED" * (figure > most))
    return any(figure > most for _, figure, most in rows)


if __name__ == "__main__":
    sys.exit(main())

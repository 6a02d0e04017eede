"""Run `omni-ascend serve` as a user would, and watch it from outside."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from omni_ascend.settings.serve_record import running_serve
from tests.support.engines import read_journal
from tests.support.environment import CLI, PATIENCE, run_cli, wait_until
from tests.support.wire import Wire

# The engine idles for 3 s after speech. Only tests of that wait need the simulator to.
QUICK = {"OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": "0.1", "OMP_THREAD_LIMIT": "2"}
# A test that holds the engine with an idle session must not lose it on a slow machine.
QUICK["OMNI_ASCEND_YIELD_AFTER"] = "600"


@dataclass
class Served:
    home: Path
    process: subprocess.Popen
    url: str = ""
    key: str | None = None

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def get(self, path, **options):
        options.setdefault("headers", self.headers)
        return requests.get(self.url + path, timeout=120 * PATIENCE, **options)

    def post(self, path, body=None, **options):
        options.setdefault("headers", self.headers)
        return requests.post(self.url + path, json=body, timeout=120 * PATIENCE, **options)

    def cli(self, *arguments, env=None, **options):
        return run_cli(
            *arguments, env={"OMNI_ASCEND_HOME": str(self.home)} | (env or {}), **options
        )

    def status(self):
        return self.get("/status").json()

    def engines(self, field):
        return [engine[field] for engine in self.status()["engines"]]

    def wait_for(self, *states):
        """Until the engines are in these states; with none given, until all are ready."""
        wanted = set(states) or {"ready"}
        wait_until(lambda: set(self.engines("state")) == wanted, f"engines to be {wanted}", 120)

    def restarts(self):
        """Of all engines, once they are ready again."""
        self.wait_for("ready")
        return sum(self.engines("restarts"))

    def wait_for_queue(self, length):
        wait_until(lambda: self.status()["queue"] == length, f"{length} in the queue")

    def socket_from(self, address):
        """A connection from another loopback address, and so from another caller."""
        port = int(self.url.rpartition(":")[2])
        return socket.create_connection(("127.0.0.1", port), 120 * PATIENCE, (address, 0))

    def wire(self):
        return Wire(self.url, header=self.headers)

    def session(self, mode="turn_based", **payload):
        wire = self.wire()
        wire.created = wire.init(mode, **payload)
        assert wire.created["type"] == "session.created", wire.created
        return wire

    def session_from(self, address):
        wire = Wire(self.url, socket=self.socket_from(address))
        assert wire.init()["type"] == "session.created"
        return wire

    def turn(self, content, **options):
        """The events of one turn in a session of its own."""
        with self.session() as wire:
            return wire.turn(content, **options)

    def script(self, *rules):
        """Set the simulator's rules, for all turns from now on."""
        draft = self.home / "script.draft"
        draft.write_text(json.dumps(rules))
        draft.replace(self.home / "script.json")

    def journal(self, event="decode"):
        """The simulator's journal; empty for the real engine."""
        return read_journal(self.home / "journal.jsonl", event)

    def output(self):
        return (self.home / "output.txt").read_text()

    def exit_code(self):
        return self.process.wait(120 * PATIENCE)


@contextmanager
def start_serve(home, *arguments, env=None, wait=True):
    """On the simulator unless `arguments` name an engine. Without `wait`, only until it listens."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "script.json").write_text("[]")
    environment = os.environ | QUICK | {"OMNI_ASCEND_HOME": str(home)}
    environment["OMNI_SIMULATOR_JOURNAL"] = str(home / "journal.jsonl")
    environment["OMNI_SIMULATOR_SCRIPT"] = str(home / "script.json")
    environment |= {name: str(value) for name, value in (env or {}).items()}
    words = ["--port", "0", *map(str, arguments)]
    if "--engine" not in words and "--simulate" not in words:
        words.insert(0, "--simulate")
    with (home / "output.txt").open("w") as output:
        process = subprocess.Popen(
            [*CLI, "serve", *words],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    served = Served(home, process)

    def listening():
        record = running_serve(home)
        if record and record.pid == process.pid and record.local_url:
            served.url, served.key = record.local_url, record.api_key
        return served.url and (not wait or "Ready at" in served.output())

    try:
        wait_until(lambda: listening() or process.poll() is not None, "serve", 120)
        assert not wait or process.poll() is None, served.output()
        yield served
        said = served.output() + (home / "logs/serve.log").read_text()
        assert "Traceback" not in said, said[max(0, said.find("Traceback") - 500) :][:4000]
    finally:
        process.kill()
        process.wait()


def refusal(events):
    """The reason and message with which a session ended."""
    closed = events[-1] if isinstance(events, list) else events
    assert closed["type"] == "session.closed", closed
    return closed["reason"], closed["diagnostic"]["message"]

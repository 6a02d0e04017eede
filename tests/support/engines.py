"""The two kinds of engine that tests run on, and a way to start one without the product."""

import json
import os
import resource
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from omni_ascend.simulator import layout
from omni_ascend.simulator.files import write_simulated_install
from tests.support.environment import PATIENCE, REPO, free_port, wait_until
from tests.support.wire import Wire

ENGINE_VARIABLE = "OMNI_ASCEND_TEST_ENGINE"
MODELS_VARIABLE = "OMNI_ASCEND_TEST_MODELS"
SIMULATOR = (sys.executable, "-m", "omni_ascend.simulator")


@dataclass(frozen=True)
class EngineKind:
    name: str
    real: bool
    command: tuple[str, ...]
    model_folder: Path
    assets_folder: Path  # ends in tools/omni/assets

    @property
    def serve_arguments(self):
        if not self.real:
            return ["--simulate"]
        return ["--engine", self.command[0], "--model-dir", str(self.model_folder)]


def simulator_kind(folder):
    write_simulated_install(folder)
    return EngineKind("simulator", False, SIMULATOR, folder / "models", folder / layout.ASSETS)


def real_kind(folder):
    """The engine that the environment names, with stand-in weights made in `folder` if needed."""
    binary = Path(os.environ[ENGINE_VARIABLE]).absolute()
    if named := os.environ.get(MODELS_VARIABLE):
        models = Path(named).absolute()
    else:
        models = make_stand_in(folder / "stand-in")
    # A binary that was copied out of its checkout gets generated sounds of the same lengths.
    checkouts = (parent for parent in binary.parents if (parent / layout.DEFAULT_VOICE).exists())
    assets = next(checkouts, None) or simulator_kind(folder).model_folder.parent
    return EngineKind("real", True, (str(binary),), models, assets / layout.ASSETS)


def make_stand_in(folder, *arguments):
    script = REPO / "scripts" / "make_stand_in.py"
    subprocess.run([sys.executable, script, folder, *arguments], check=True, stdout=subprocess.PIPE)
    return folder


def write_simulator_launcher(path):
    """Write an executable that `--engine` can name, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(SIMULATOR)} "$@"\n')
    path.chmod(0o755)
    return path


def read_journal(path, event="decode"):
    """The simulator's journal entries of one kind."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


@dataclass(frozen=True)
class BareEngine:
    kind: EngineKind
    process: subprocess.Popen
    port: int
    folder: Path  # the working folder
    scratch: Path  # $TMPDIR/omni_ws

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def log(self):
        return (self.folder / "engine.log").read_text(errors="replace")

    def script(self, *rules):
        """Set the simulator's rules, for all turns from now on."""
        (self.folder / "script.json").write_text(json.dumps(rules))

    def decodes(self):
        """The simulator's journal; empty for the real engine."""
        return read_journal(self.folder / "journal.jsonl")

    def is_healthy(self):
        try:
            return requests.get(f"{self.url}/health", timeout=60 * PATIENCE).ok
        except requests.ConnectionError:
            return False

    def post(self, path, body=None, timeout=120, **options):
        return requests.post(
            self.url + path, json=body or {}, timeout=timeout * PATIENCE, **options
        )

    def prefill(self, cnt=1, audio="", **fields):
        body = {"audio_path_prefix": str(audio), "cnt": cnt, **fields}
        return self.post("/v1/stream/prefill", body)

    def session(self, mode="turn_based", **payload):
        wire = Wire(self.url)
        wire.created = wire.init(mode, **payload)
        assert wire.created["type"] == "session.created", wire.created
        return wire

    def warm_up(self, **payload):
        """Load the models and get past the race of the first turn."""
        with self.session(**payload):
            self.prefill(cnt=0).raise_for_status()
            self.prefill(text="hi").raise_for_status()
            if self.kind.real:
                # Its reading thread reports only to a buffered log; more prefills flush that.
                wait_until(
                    lambda: self.prefill().ok and "LLM thread: prefill done" in self.log(),
                    "the engine to read a prefill",
                )
        return self

    def exit_code(self):
        return self.process.wait(120 * PATIENCE)


@contextmanager
def start_bare_engine(kind, folder, *arguments, env=None, port=None, model_folder=None, wait=True):
    """Start an engine as the deployment guide's script does, but on loopback, and kill it after.

    It has loaded nothing yet. `arguments` follow the script's, and `env` adds to the environment.
    """
    assets = folder / layout.ASSETS
    assets.parent.mkdir(parents=True, exist_ok=True)
    if not assets.exists():
        assets.symlink_to(kind.assets_folder)
    (folder / "tmp").mkdir(exist_ok=True)
    environment = os.environ | {
        "TMPDIR": str(folder / "tmp"),
        "OMP_THREAD_LIMIT": "2",
        "OMNI_SIMULATOR_JOURNAL": str(folder / "journal.jsonl"),
        "OMNI_SIMULATOR_SCRIPT": str(folder / "script.json"),
    }
    environment |= {name: str(value) for name, value in (env or {}).items()}
    port = port or free_port()
    command = [*kind.command, "-m", (model_folder or kind.model_folder) / layout.LLM]
    command += ["--host", "127.0.0.1", "--port", port, "-c", 4096, "-ngl", 99, "-t", 2, *arguments]
    with (folder / "engine.log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    engine = BareEngine(kind, process, port, folder, Path(environment["TMPDIR"]) / "omni_ws")
    try:
        if wait:
            wait_until(lambda: process.poll() is not None or engine.is_healthy(), "the engine")
            assert process.poll() is None, engine.log()
            resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        yield engine
    finally:
        process.kill()
        process.wait()

"""No command opens a connection that the user did not ask for, or writes outside its home.

The suite's own guard sees only Python's sockets. strace also sees those of native libraries.
"""

import os
import re
import shutil
import subprocess

import click
import pytest

from omni_ascend.cli.main import cli
from tests.doctor.machine import pin_simulated_weights, write_engine
from tests.support.environment import CLI, PATIENCE, free_port, require, run_cli
from tests.support.fake_host import FakeHost
from tests.support.hub import FakeHub
from tests.support.serving import QUICK
from tests.support.stored_voices import SPOKEN_CLIP, write_extractors

# One day of a user. `up` leaves a server, which is traced until `stop`.
DAY = """
doctor --port 0
build --dry-run
lock --endpoint $HUB --output new.lock
download --endpoint $HUB --lock small.lock
tune --simulate --dry-run
voices add anna $CLIP --simulate --extractors onnx
up --detach --port 0 --engine own/llama-omni-server --lock small.lock --endpoint $HUB
keys add team
keys set team --tokens-per-day 100000
usage
chat Hello --audio $CLIP
speak Hello -o hello.mp3
transcribe $CLIP
talk $CLIP --seconds 1 --max-reply 1
batch cases.jsonl
check --cases cases.jsonl || true  # the simulator gives no right answers
bench --repeats 1 --concurrency 1 --skip speech --skip duplex
status
logs
restart --check
stop
clean
deploy systemd
completion bash
"""
# These run the same server as `up`, and `demo` the same clients too.
COVERED_BY_OTHERS = {"serve", "demo"}


def trace(script, folder, env):
    """Run a shell script, and return every internet address that any of its processes tried."""
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = require(shutil.which("strace"), "strace")
    command = [strace, "-f", "--seccomp-bpf", "-e", calls, "-s", "0", "-o", folder / "trace"]
    with (folder / "said").open("w") as said:
        ended = subprocess.run(
            [*command, "bash", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            timeout=280 * PATIENCE,
        )
    assert ended.returncode == 0, (folder / "said").read_text()[-3000:]
    found = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', (folder / "trace").read_text())
    return {(host, int(port)) for port, host in found}


def test_the_trace_sees_a_connection_that_python_does_not_make(tmp_path):
    port = free_port()
    script = f"(echo > /dev/tcp/127.0.0.1/{port}); true"
    assert trace(script, tmp_path, os.environ) == {("127.0.0.1", port)}


def test_the_day_has_every_command():
    used = {line.split()[0] for line in DAY.strip().splitlines()}
    assert used | COVERED_BY_OTHERS == set(cli.list_commands(click.Context(cli)))


@pytest.fixture
def hub(tmp_path):
    with FakeHub(pin_simulated_weights(tmp_path)) as running:
        yield running
    run_cli("stop")


def test_a_day_of_commands_stays_on_this_machine(tmp_path, hub):
    write_extractors(tmp_path / "onnx")
    write_engine(tmp_path / "own")
    (tmp_path / "cases.jsonl").write_text(
        '{"name": "one", "prompt": "Hello", "expected": "Hello"}\n'
    )
    user = tmp_path / "user"
    user.mkdir()
    # Libraries hold their telemetry back in CI, and where a test has switched it off.
    env = {k: v for k, v in os.environ.items() if not re.match("CI$|XDG_|ORT_|GITHUB_", k)}
    env |= FakeHost(tmp_path / "host").env | QUICK
    env |= {"HOME": str(user), "HUB": hub.url, "CLIP": str(SPOKEN_CLIP)}
    program = " ".join(CLI)
    lines = [f"{program} {line}" for line in DAY.strip().splitlines()]
    script = "\n".join([f"trap '{program} stop || true' EXIT", "set -ex", *lines])
    tried = trace(script, tmp_path, env)
    assert ("127.0.0.1", int(hub.url.rpartition(":")[2])) in tried
    # A look-up of a name would go to port 53, also of a resolver on loopback.
    assert not {(host, port) for host, port in tried if host != "127.0.0.1" or port == 53}
    assert not list(user.iterdir())

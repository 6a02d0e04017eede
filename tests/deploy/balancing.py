"""Real HAProxy on loopback, with the config that `deploy haproxy` prints."""

import csv
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.environment import free_port, require, run_cli, wait_until
from tests.support.serving import Served

CHAT = "/v1/chat/completions"


def haproxy():
    return require(shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin"), "haproxy")


def check_config(text):
    """-dW makes warnings fatal."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        checked = subprocess.run([haproxy(), "-c", "-dW", "-f", file.name], capture_output=True)
    assert checked.returncode == 0, checked.stderr


def chat_body(text="Hello", **fields):
    return {"model": "minicpm-o-4.5", "messages": [{"role": "user", "content": text}], **fields}


@dataclass
class Balancer(Served):
    """Clients use it as they would a single host."""

    def rows(self):
        with socket.socket(socket.AF_UNIX) as stats:
            stats.connect(str(self.home / "stats"))
            stats.sendall(b"show stat\n")
            table = csv.DictReader(stats.makefile().read().removeprefix("# ").splitlines())
            return {row["svname"]: row for row in table if row["pxname"] == "sessions"}

    def wait_for_queue(self, length):
        wait_until(lambda: int(self.rows()["BACKEND"]["qcur"]) == length, f"{length} in the queue")

    def wait_for_hosts(self, *names):
        """Until exactly these have passed their last health check."""

        def up():
            rows = self.rows().items()
            return {n for n, row in rows if row["status"] == "UP" and row["check_code"] == "200"}

        wait_until(lambda: up() == set(names), f"only {names} to be up")

    def wait_until_idle(self):
        wait_until(lambda: self.rows()["BACKEND"]["scur"] == "0", "every slot to be free")


@contextmanager
def run_haproxy(text, url, key=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "haproxy.cfg").write_text(f"{text}\nglobal\n    stats socket {folder}/stats\n")
        with (folder / "output.txt").open("w") as output:
            process = subprocess.Popen(
                [haproxy(), "-db", "-f", folder / "haproxy.cfg"], stdout=output, stderr=output
            )
        balancer = Balancer(folder, process, url, key)

        def answers():
            assert process.poll() is None, balancer.output()
            with suppress(OSError):
                return balancer.rows()

        try:
            wait_until(answers, "HAProxy")
            yield balancer
        finally:
            process.kill()
            process.wait()


@contextmanager
def start_balancer(hosts, *arguments, key=None):
    haproxy()
    bind = f"127.0.0.1:{free_port()}"
    nodes = [word for host in hosts for word in ("--node", host.url)]
    keys = ["--api-key", key] if key else []
    made = run_cli("deploy", "haproxy", "--bind", bind, *nodes, *keys, *arguments)
    assert made.returncode == 0, made.stderr
    assert not key or key not in made.stdout
    check_config(made.stdout)
    with run_haproxy(made.stdout, f"http://{bind}", key) as balancer:
        yield balancer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        node = self.server
        self.answer(200, node.status if self.path == "/status" else {})

    def do_POST(self):
        node = self.server
        node.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        node.on_post(self)

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def scripted_node(name, on_post=None, *, engines=1, host="127.0.0.1", tls=None):
    """A host that fails at an exact moment, or says what `serve` never would."""

    class Node(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_):
            pass  # health checks hang up early

    with Node((host, 0), _Handler) as node:
        node.status, node.bodies = {"node": name, "engines": [{}] * engines}, []
        node.on_post = on_post or (lambda request: request.answer(200, {"node": name}))
        node.url = f"http://{f'[{host}]' if ':' in host else host}:{node.server_port}"
        if tls:
            node.socket = tls.wrap_socket(node.socket, server_side=True)
        threading.Thread(target=node.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield node
        finally:
            node.shutdown()

import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.support.fake_host import FakeHost


class Recorder:
    def __init__(self):
        self.messages = []

    def note(self, message):
        self.messages.append(message)

    warn = note

    def progress(self, stage, done, total):
        self.messages.append(f"{stage} {done}/{total}")


@pytest.fixture
def reporter():
    return Recorder()


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """A machine without Ascend parts, whose git turns every public address into a local one."""
    machine = FakeHost(tmp_path / "host").enter(monkeypatch)
    machine.write("opt/bin/nvidia-smi", "#!/bin/sh\nexit 9\n").chmod(0o755)
    machine.write("home/user/.gitconfig", f'[url "{tmp_path}/public/"]\ninsteadOf = https://\n')
    for name in ("CXXFLAGS", "LDFLAGS", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return machine


@pytest.fixture
def web_server():
    servers = []

    def start(handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()

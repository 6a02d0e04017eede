import pytest

from omni_ascend.pool import lease
from tests.pool.in_memory import hold_fake_call
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("shared"), "--stall-timeout", 4) as served:
        yield served


@pytest.fixture
def served(shared_server):
    shared_server.script()
    shared_server.wait_for("ready")
    return shared_server


@pytest.fixture
def fake_calls(monkeypatch):
    monkeypatch.setattr(lease, "hold_call", hold_fake_call)

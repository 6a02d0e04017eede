import pytest

from tests.gateway.openai.calls import client_of
from tests.support.serving import start_serve


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("openai"), "--api-key", "sk-test") as served:
        yield served


@pytest.fixture
def served(shared_server):
    shared_server.script()
    yield shared_server
    shared_server.wait_for("ready")


@pytest.fixture
def client(served):
    with client_of(served) as client:
        yield client

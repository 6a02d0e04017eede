import pytest

from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.target import Target
from tests.evaluation.rules import RIGHT
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("served"), "--", "--temp", "0") as served:
        yield served


@pytest.fixture
def served(server):
    """A simulator that knows the answers."""
    server.script(*RIGHT)
    return server


@pytest.fixture
def target(served):
    return Target.reach(Server(served.url))

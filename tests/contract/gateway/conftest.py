import pytest

from tests.support.serving import start_serve


@pytest.fixture(scope="package")
def shared_server(engine_kind, tmp_path_factory):
    arguments = [*engine_kind.serve_arguments, "--context", 4096, "--legacy-idle", 1]
    # The engine's own wait after speech is part of the contract.
    env = {"OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 3}
    with start_serve(tmp_path_factory.mktemp("served"), *arguments, env=env) as served:
        served.kind = engine_kind
        yield served


@pytest.fixture
def served(shared_server):
    """Whatever a test does to it, the engine must not need a restart."""
    before = shared_server.engines("pid")
    yield shared_server
    shared_server.wait_for("ready")
    assert shared_server.engines("pid") == before, shared_server.engines("last_error")

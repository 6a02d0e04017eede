"""Contract tests run on the simulator, and on the engine that OMNI_ASCEND_TEST_ENGINE names."""

import os
import shutil

import pytest

from tests.support.engines import ENGINE_VARIABLE, real_kind, simulator_kind, start_bare_engine

KINDS = {"simulator": simulator_kind}
if os.environ.get(ENGINE_VARIABLE):
    KINDS["real"] = real_kind


@pytest.fixture(scope="session", params=list(KINDS))
def engine_kind(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield KINDS[request.param](folder)
    shutil.rmtree(folder)


@pytest.fixture
def bare_engine(engine_kind, tmp_path_factory):
    """An engine that has only just started. `bare_engine.warm_up()` makes its first turn safe."""
    with start_bare_engine(engine_kind, tmp_path_factory.mktemp("engine")) as engine:
        yield engine

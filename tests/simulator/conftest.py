import json
from contextlib import ExitStack

import pytest

from tests.support.engines import simulator_kind, start_bare_engine


@pytest.fixture(scope="session")
def simulator(tmp_path_factory):
    return simulator_kind(tmp_path_factory.mktemp("install"))


@pytest.fixture
def start(simulator, tmp_path, tmp_path_factory):
    """Start a simulator with script `rules`, and with knobs named in lower case."""

    def start_simulator(*arguments, rules=None, env=None, wait=True, **knobs):
        knobs = {"speech_idle_seconds": 0, "tcp_nodelay": 1, "script": tmp_path / "script"} | knobs
        if rules is not None:
            knobs["script"].write_text(json.dumps(rules))
        env = {f"OMNI_SIMULATOR_{name.upper()}": n for name, n in knobs.items()} | (env or {})
        folder = tmp_path_factory.mktemp("engine")
        return stack.enter_context(
            start_bare_engine(simulator, folder, *arguments, env=env, wait=wait)
        )

    with ExitStack() as stack:
        yield start_simulator

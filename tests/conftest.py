import os

import hypothesis
import pytest

from tests.support.environment import GUARD
from tests.support.guard import loopback_only

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
loopback_only.install()

INHERITED = ("OMNI_ASCEND_", "ASCEND_", "GGML_", "MODELSCOPE_", "HF_TOKEN", "HF_ENDPOINT")


@pytest.fixture(scope="session", autouse=True)
def forbidden_log(tmp_path_factory):
    """Keep the developer's settings out, and guard the network in child processes too."""
    log = tmp_path_factory.mktemp("guard") / "forbidden"
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith(INHERITED) and not name.startswith("OMNI_ASCEND_TEST_")
            if ours or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("OMNI_ASCEND_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("OMNI_ASCEND_LANGUAGE", "en")
        patch.setenv("PYTHONPATH", str(GUARD))
        patch.setenv(loopback_only.LOG_VARIABLE, str(log))
        yield log


@pytest.fixture(autouse=True)
def only_loopback(forbidden_log):
    forbidden_log.write_text("")
    yield
    assert not forbidden_log.read_text(), "the test tried to leave loopback"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("OMNI_ASCEND_HOME", str(folder))
    return folder

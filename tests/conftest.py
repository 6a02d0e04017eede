import compileall
import os
import signal
import sys

import hypothesis
import pytest

from tests.support.environment import GUARD, REPO
from tests.support.guard import loopback_only
from tests.support.quick_tier import is_quick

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
INHERITED += ("LANGCHAIN_", "LANGSMITH_", "LITELLM_", "OPENAI_")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="see tests/support/quick_tier.py")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_configure():
    # Under PYTHONDONTWRITEBYTECODE every child would compile each edited module anew. Children are
    # not left to write bytecode themselves: on a test's full disk they would truncate it.
    sys.dont_write_bytecode = False
    for folder in (REPO / "omni_ascend", GUARD):
        compileall.compile_dir(folder, quiet=2)


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """A background job ignores SIGINT, and nohup SIGHUP. Children inherit that, but no handler."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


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
        # NumPy's pool of threads would spin at the start of every child.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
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

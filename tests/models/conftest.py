import pytest

from omni_ascend.models.download import schedule
from omni_ascend.models.lockfile import write_lock
from tests.models.weights import FILES, lock_for
from tests.support.hub import FakeHub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setenv("MODELSCOPE_HOME", str(tmp_path / "sdk"))
    monkeypatch.setattr(schedule, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(schedule, "LONGEST_PAUSE", 0.02)
    with FakeHub(FILES) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "模型 [red] folder"


@pytest.fixture
def arguments(hub, folder, tmp_path):
    """A `download` command line for the small set."""
    lock = tmp_path / "small.lock"
    write_lock(lock_for(FILES), lock)
    return ["download", "--endpoint", hub.url, "--lock", str(lock), "--dir", str(folder)]

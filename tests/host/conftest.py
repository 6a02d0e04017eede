import pytest

from tests.support.fake_host import FakeHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A bare machine, on which a real npu-smi or toolkit cannot be found."""
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    fake = FakeHost(tmp_path / "a host").enter(monkeypatch)
    monkeypatch.setenv("PATH", str(fake.bin))
    return fake

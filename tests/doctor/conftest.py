import shutil

import pytest

from omni_ascend.doctor.checks import run_checks
from omni_ascend.doctor.facts import Facts
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.settings import load_settings
from tests.doctor.machine import ascend_host


@pytest.fixture
def host(tmp_path, monkeypatch):
    for name in ("CC", "CXX", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    return ascend_host(tmp_path / "a [red] host").enter(monkeypatch)


@pytest.fixture
def set_free_disk(monkeypatch):
    usage = shutil.disk_usage("/")
    return lambda free: monkeypatch.setattr(
        shutil, "disk_usage", lambda _: usage._replace(free=free)
    )


class Rows(list):
    def about(self, check, status):
        """What the table says under this check and status."""
        found = [row for row in self if (row.check, row.status) == (check, status)]
        assert found, self
        return " ".join(f"{row.message} {row.fix}" for row in found)

    def checks(self, status):
        return {row.check for row in self if row.status == status}


@pytest.fixture
def doctor(host, set_free_disk):
    set_free_disk(10**12)

    def run(will_download=False, speech=True, engine_flags=(), build_text=False, **flags):
        settings = load_settings({"port": 0} | flags)
        facts = Facts(settings, survey_npus(), speech, will_download, engine_flags, build_text)
        rows = Rows(run_checks(facts).findings)
        assert all(row.fix for row in rows if row.status != "ok"), rows
        return rows

    return run

from dataclasses import replace

import pytest

from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.service.assignment import place_text_engine
from omni_ascend.settings import load_settings
from tests.doctor.machine import ascend_host
from tests.support.fake_host import dies

OMNI, TEXT = 22_000, 24_000


@pytest.fixture
def place(tmp_path, monkeypatch):
    ascend_host(tmp_path / "host").enter(monkeypatch).add_npus(dies("Ascend910", 3))

    def placed(*megabytes, **flags):
        found = zip(survey_npus().devices, megabytes, strict=False)
        engines = [[replace(die, memory_total_mb=mb, memory_used_mb=0)] for die, mb in found]
        chosen = place_text_engine(load_settings(flags), engines, OMNI, TEXT)
        return chosen.problem or (chosen.die.logical_id, chosen.is_alone)

    return placed


def test_it_takes_the_last_named_die_that_has_room(place):
    assert place(65_536, 65_536, devices="0,1") == (1, True)
    assert place(32_768, 32_768, 23_000, devices="all") == (1, True)


def test_else_it_runs_beside_an_omni_engine(place):
    assert place(65_536) == place(65_536, devices="0") == (0, False)
    assert place(65_536, 65_536, replicas=2) == (1, False)


def test_else_it_says_why_not(place):
    assert "needs about 24000 MB, and the omni engine leaves 10768 MB of die 0" in place(32_768)
    assert "leaves 21536 MB" in place(65_536, engines_per_device=2)
    assert "unknown" in place(0, devices="0")
    assert "--split-mode" in place(65_536, devices="0", split_mode="layer")

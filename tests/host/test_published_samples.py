"""Real output that other people published. It is theirs, so it lies outside the repository."""

import json

import pytest

from omni_ascend.host.cann.toolkits import find_toolkit
from omni_ascend.host.npu.smi_tables import parse_mapping
from omni_ascend.host.npu.survey import survey_npus
from tests.support.environment import REPO

SAMPLES = REPO.parent / "shared/ascend/npu-smi"
if not SAMPLES.is_dir():
    pytest.skip("no published npu-smi samples beside the checkout", allow_module_level=True)
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
MUTATIONS = {
    "as published": lambda text: text,
    "banner and CRLF": lambda text: f"Welcome\n\nNotice 12\n{text}".replace("\n", "\r\n"),
    "no borders": lambda text: "\n".join(x for x in text.splitlines() if not x.startswith("+")),
    "no outer bars": lambda text: "\n".join(x.strip().strip("|") for x in text.splitlines()),
    "no bars": lambda text: text.replace("|", " "),
    "wider": lambda text: text.replace("  ", "     "),
    "squeezed": lambda text: "\n".join(" ".join(x.split()) for x in text.splitlines()),
    "another cell": lambda text: "\n".join(
        x + (" Fan |" if "Health" in x or "Bus-Id" in x or "Process id" in x else " 3 |")
        for x in text.splitlines()
        if x.startswith("|")
    ),
}


def samples(key):
    return [
        ((SAMPLES / name).read_text(), facts) for name, facts in EXPECTED.items() if key in facts
    ]


def each_sample(key):
    names = [name for name, facts in EXPECTED.items() if key in facts]
    return pytest.mark.parametrize(("text", "expected"), samples(key), ids=names)


@pytest.mark.parametrize("mutation", MUTATIONS)
@each_sample("family")
def test_device_tables(host, text, expected, mutation):
    table = MUTATIONS[mutation](text)
    host.set_npu_smi(table, mapping=table)
    survey = survey_npus()
    assert (survey.problem, survey.family) == (None, expected["family"])
    for device, facts in zip(survey.devices, expected["devices"], strict=True):
        assert (device.logical_id, device.card_id) == (facts["position"], facts["npu_id"])
        assert device.chip_id == (facts["chip_id"] or 0)
        physical = (facts[key] for key in ("phy_id", "device_column", "npu_id"))
        assert device.physical_id == next(number for number in physical if number is not None)
        for key in ("name", "health", "bus_id", "memory_used_mb", "memory_total_mb"):
            assert getattr(device, key) == facts[key]
        assert [vars(process) for process in device.processes] == (facts["processes"] or [])


@each_sample("chips")
def test_mappings(text, expected):
    assert {place: vars(ids) for place, ids in parse_mapping(text).items()} == {
        (chip["npu_id"], chip["chip_id"]): {
            "logical_id": chip["logic_id"],
            "physical_id": chip["phy_id"],
        }
        for chip in expected["chips"]
    }


@each_sample("error_code")
def test_errors(host, text, expected):
    host.set_npu_smi(text)
    problem = survey_npus().problem
    assert problem.reason == "npu_held"
    assert str(expected["error_code"]) in problem.cause


@each_sample("cann_version")
def test_toolkit_versions(host, text, expected):
    name = "aarch64-linux/ascend_toolkit_install.info" if "arch" in expected else "version.cfg"
    host.write(f"usr/local/Ascend/ascend-toolkit/latest/{name}", text)
    assert find_toolkit().version == expected["cann_version"]


@each_sample("driver_version")
def test_driver_versions(host, text, expected):
    host.write("usr/local/Ascend/driver/version.info", text)
    assert survey_npus().driver_version == expected["driver_version"]

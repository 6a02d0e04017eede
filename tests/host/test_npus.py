import os

import pytest

from omni_ascend.host.npu import smi
from omni_ascend.host.npu.driver import cpus_near
from omni_ascend.host.npu.survey import Survey, survey_npus
from tests.support.fake_host import Die, dies, info_table, mapping_table


def logical_ids(devices):
    return [device.logical_id for device in devices]


def test_a_machine_without_npus_has_no_problem(host):
    host.write("sys/bus/pci/devices/0000:7d:00.0/vendor", "0x19e5")
    host.write("sys/bus/pci/devices/0000:7d:00.0/device", "0xa222")
    assert survey_npus() == Survey()


def test_a_container_numbers_its_dies_from_zero(host):
    host.add_npus(dies("Ascend910", 2, first_card=5), driver="25.5.9")
    before = dict(os.environ)
    survey = survey_npus()
    assert [device.label for device in survey.devices] == [
        "Ascend910 (logical 0, card 5, chip 0, physical 10)",
        "Ascend910 (logical 1, card 5, chip 1, physical 11)",
    ]
    assert (survey.present, survey.problem, survey.driver_version) == (True, None, "25.5.9")
    assert os.environ == before


@pytest.mark.parametrize(
    ("name", "family", "supported", "soc_type"),
    [
        ("Ascend910", "910C", True, "Ascend910"),
        ("Ascend910_9382", "910C", True, "Ascend910"),
        ("910B1", "910B", True, "Ascend910B1"),
        ("910B2C", "910B", True, "Ascend910B2C"),
        ("Ascend 910B4", "910B", True, "Ascend910B4"),
        ("310P3", "310P", True, "Ascend310P3"),
        ("910B", "910A", False, "Ascend910B"),
        ("910ProB", "910A", False, "Ascend910ProB"),
        ("310B4", "310B", False, "Ascend310B4"),
        ("Ascend950PR", "950", False, "Ascend950PR"),
        ("720X", "unknown", False, "Ascend720X"),
    ],
)
def test_chips_are_told_apart(host, name, family, supported, soc_type):
    host.set_npu_smi(info_table(dies(name)))
    survey = survey_npus()
    (device,) = survey.devices
    assert (device.family, device.supported, device.soc_type) == (family, supported, soc_type)
    assert survey.family == family


@pytest.mark.parametrize(
    ("die", "healthy", "free"),
    [
        (Die(used_mb=5999), True, True),
        (Die(used_mb=6000), True, False),
        (Die(health="Warning"), True, True),
        (Die(health="Alarm"), False, True),
        (Die("310B4", health="Alarm"), True, True),
        (Die(health="Critical"), False, True),
        (Die(health="UNKNOWN", used_mb=0, total_mb=0), False, False),
    ],
)
def test_healthy_and_free(host, die, healthy, free):
    host.add_npus([die])
    (device,) = survey_npus().devices
    assert (device.healthy, device.free) == (healthy, free)


SWAPPED = [Die(card=2, logical=1), Die(card=6, logical=0)]


@pytest.mark.parametrize(
    ("mapping", "cards"),
    [
        (mapping_table(SWAPPED), [6, 2]),
        (None, [2, 6]),
        (info_table(SWAPPED), [2, 6]),
        (mapping_table(SWAPPED[:1]), [2, 6]),
        (mapping_table([Die(card=2), Die(card=6)]), [2, 6]),
    ],
    ids=["complete", "failing", "another table", "incomplete", "ambiguous"],
)
def test_logical_ids_follow_a_sound_mapping_else_row_order(host, mapping, cards):
    host.set_npu_smi(info_table(SWAPPED), mapping)
    devices = survey_npus().devices
    assert [(device.logical_id, device.card_id) for device in devices] == list(enumerate(cards))


def test_a_hanging_mapping_leaves_row_order(host, monkeypatch):
    monkeypatch.setattr(smi, "MAPPING_SECONDS", 0.2)
    table = host.write("table", info_table(SWAPPED))
    host.script_npu_smi(f'[ "$2" = -m ] && exec /bin/sleep 600\n/bin/cat "{table}"')
    assert [device.card_id for device in survey_npus().devices] == [2, 6]


@pytest.mark.parametrize(
    ("value", "visible", "flaw"),
    [
        ("1,3", [1, 3], None),
        ("2,", [2], None),
        ("2 ", [2], None),
        ("0, 1", [0], "space"),
        (" 1", [], "space"),
        ("1,9,2", [1], "'9'"),
        ("1,,2", [1], "''"),
        ("2,1", [2], "ascending"),
        ("1,1", [1], "ascending"),
        ("4", [], "'4'"),
        ("-1", [], "'-1'"),
        ("all", [], "'all'"),
        ("", [], "empty"),
    ],
)
def test_inherited_visible_devices(host, monkeypatch, value, visible, flaw):
    host.add_npus(dies(count=4, first_card=4))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", value)
    survey = survey_npus()
    assert logical_ids(survey.devices) == visible
    assert logical_ids(survey.hidden) == sorted({0, 1, 2, 3} - set(visible))
    assert survey.family == "910B"
    assert survey.problem is (None if visible else survey.visibility_problem)
    if flaw:
        assert flaw in survey.visibility_problem.cause
        assert "0,1,2,3" in survey.visibility_problem.fix
    else:
        assert survey.visibility_problem is None


@pytest.mark.parametrize(
    ("output", "status", "reason"),
    [
        ("the device is used. ret is -8020", 0, "npu_held"),
        ("initialize failed. ret is -8005", 187, "npu_held"),
        ("libc_sec.so: cannot open shared object file", 127, "npu_smi_failed"),
        ("initialize failed. ret is -80201", 0, "npu_smi_failed"),
        ("", 0, "npu_smi_failed"),
        ('{"npus": [{"id": 0}]}', 0, "npu_smi_unknown_layout"),
        ("LogLevel failed.\n| Unit | State |\n| 0 | fine |", 0, "npu_smi_unknown_layout"),
        (info_table([]), 0, "npu_none_listed"),
    ],
)
def test_a_failing_npu_smi_is_a_finding_and_the_bus_names_the_family(host, output, status, reason):
    host.add_hardware(dies("Ascend910")).set_npu_smi(output, status=status)
    survey = survey_npus()
    assert (survey.devices, survey.present, survey.family) == ((), True, "910C")
    assert survey.problem.reason == reason
    assert survey.problem.fix


def test_a_whole_table_counts_whatever_the_exit_status(host):
    host.set_npu_smi(info_table(dies()), status=1)
    assert logical_ids(survey_npus().devices) == [0]


def test_a_hanging_npu_smi_is_given_up(host, monkeypatch):
    monkeypatch.setattr(smi, "INFO_SECONDS", 0.2)
    host.script_npu_smi("/bin/sleep 600")
    assert survey_npus().problem.reason == "npu_smi_timeout"


def test_an_npu_smi_that_cannot_start(host):
    host.write(host.bin / "npu-smi", "\x7fELF for another processor").chmod(0o755)
    assert survey_npus().problem.reason == "npu_smi_failed"


def test_a_device_node_without_npu_smi(host):
    host.write("dev/davinci3")
    survey = survey_npus()
    assert (survey.present, survey.family, survey.problem.reason) == (True, None, "npu_smi_missing")


def test_npu_smi_works_from_a_bare_shell(host):
    host.add_npus(dies())
    script = (host.bin / "npu-smi").read_text()
    (host.bin / "npu-smi").unlink()
    needs_driver = "\ncase $LD_LIBRARY_PATH in *driver/lib64/common*) ;; *) exit 127;; esac\n"
    host.write("usr/local/sbin/npu-smi", script.replace("\n", needs_driver, 1)).chmod(0o755)
    assert logical_ids(survey_npus().devices) == [0]


@pytest.mark.parametrize(
    ("die", "allowed", "near"),
    [
        (Die(numa_node=1), range(12), {4, 5, 6, 9}),
        (Die(numa_node=1), [0, 5], {5}),
        (Die(numa_node=1), [0, 7], None),
        (Die(numa_node=2), range(12), None),
        (Die(numa_node=-1), range(12), None),
        (Die(bus_id="NA"), range(12), None),
    ],
)
def test_cpus_near_a_die(host, die, allowed, near):
    host.add_npus([die]).add_numa_node(1, "4-6,9")
    assert cpus_near(survey_npus().devices[0].bus_id, frozenset(allowed)) == near

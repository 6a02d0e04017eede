import os
import re
import shutil
import socket
from contextlib import ExitStack

import pytest

from omni_ascend.host.npu import smi
from omni_ascend.host.npu.claims import claim
from omni_ascend.host.npu.survey import survey_npus
from tests.support.fake_host import GIB, Die, FakeHost, dies


def test_a_healthy_host_has_only_next_steps(doctor, home):
    rows = doctor()
    assert rows.checks("error") == rows.checks("warning") == set()
    assert rows.checks("next") == {"engine", "models"}
    assert "card 4, chip 1, physical 9" in rows.about("die 1", "ok")
    assert "cann-910c" in rows.about("engine", "next")
    assert not list(home.iterdir())


def test_a_machine_without_an_npu_fails_only_when_one_is_asked_for(doctor, tmp_path, monkeypatch):
    FakeHost(tmp_path / "plain").enter(monkeypatch)
    monkeypatch.setenv("PATH", os.defpath)
    assert doctor(variant="Q4_K_M").checks("error") == set()
    assert "shows none" in doctor(devices="0").about("placement", "error")
    assert doctor(preset="cann-910b").checks("error") == {"placement", "toolkit"}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'dcmi module initialize failed. ret is -8005'; exit 1", "another container"),
        ("echo 'the device is used. ret is -8020'", "another container"),
        ("echo '| chips: 2 |'", "unknown layout"),
        ("exec /bin/sleep 600", "hangs"),
    ],
)
def test_a_failing_npu_smi_stops_only_work_that_needs_it(doctor, host, monkeypatch, script, words):
    if words == "hangs":
        monkeypatch.setattr(smi, "INFO_SECONDS", 0.1)
    host.script_npu_smi(script)
    assert words in doctor().about("npu", "error")
    assert words in doctor(preset="cpu").about("npu", "warning")
    assert not doctor(preset="cpu").checks("error")
    assert not doctor(allow_cpu_fallback=True).checks("error")
    assert bool(doctor(devices="1").checks("error")) == (words != "unknown layout")


def test_a_first_generation_910_is_refused_before_the_download(doctor, host):
    host.add_npus([Die("910B")])
    rows = doctor()
    assert "first-generation" in rows.about("die 0", "warning")
    assert rows.checks("error") == {"placement", "engine"}


def test_a_bad_die_matters_only_if_no_other_will_do(doctor, host):
    host.add_npus([Die(health="Critical"), Die(card=1, logical=1, physical=1)])
    assert "die 1" in doctor().about("placement", "ok")
    assert not doctor().checks("error")
    assert "Critical" in doctor(devices="0").about("placement", "error")


def test_dies_of_another_server_are_passed_over_and_never_taken(doctor):
    first, second = survey_npus().devices
    with ExitStack() as held:
        assert claim(first, held)
        assert "die 1" in doctor().about("placement", "ok")
        assert claim(second, held)
        assert "another omni-ascend serve" in doctor().about("placement", "error")


def test_a_physical_id_is_not_taken_for_a_logical_one(doctor, monkeypatch):
    assert "logical 0, card 4, chip 0, physical 8" in doctor(devices="8").about(
        "placement", "error"
    )
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "8")
    rows = doctor()
    assert "'8' is not a logical id" in rows.about("npu", "error")
    assert "cann-910c" in rows.about("engine", "next")


def test_missing_nodes(doctor, host):
    (host.root / "dev/devmm_svm").unlink()
    assert "/dev/devmm_svm" in doctor().about("nodes", "error")
    shutil.rmtree(host.root / "dev")
    assert "/dev/davinci_manager" in doctor().about("nodes", "warning")


@pytest.mark.parametrize(
    ("node", "status"), [("davinci_manager", "error"), ("davinci9", "warning")]
)
def test_nodes_that_cannot_be_opened(doctor, monkeypatch, node, status):
    access = os.access  # file modes do not stop root
    monkeypatch.setattr(os, "access", lambda p, how: not str(p).endswith(node) and access(p, how))
    assert "HwHiAiUser" in doctor().about("nodes", status)


def test_a_driver_that_is_half_mounted(doctor, host):
    (host.root / "usr/local/Ascend/driver/lib64/common/libc_sec.so").unlink()
    assert "libc_sec.so" in doctor().about("driver", "warning")


def test_toolkits(doctor, host, tmp_path):
    old = host.add_toolkit("8.3.RC2", default=False)
    assert "Also installed: 8.3.RC2" in doctor().about("toolkit", "ok")
    assert "8.5 and newer" in doctor(toolkit=old).about("toolkit", "warning")
    assert "acl.h" in doctor(toolkit=tmp_path).about("toolkit", "warning")
    assert doctor(toolkit=tmp_path / "absent").checks("error") == {"toolkit"}
    bare = host.add_toolkit("9.2.0", operators=False)
    assert "-ops" in doctor().about("operators", "error")
    (bare / "set_env.sh").write_text("exit 3")
    assert "set_env.sh" in doctor().about("toolkit", "error")


@pytest.mark.parametrize(
    ("script", "words"), [(None, "No C++ compiler"), ("echo 7", "too old"), ("exit 1", "not work")]
)
def test_compilers(doctor, host, monkeypatch, script, words):
    if script:
        host.write("opt/bin/my++", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("CXX", "my++ -pipe")
    assert words in doctor().about("compiler", "error")


def test_git_is_needed_only_for_a_repository(doctor, host, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(host.bin))
    assert "git" in doctor().about("source", "error")
    (tmp_path / "CMakeLists.txt").touch()
    assert "source" not in doctor(source=str(tmp_path)).checks("error")


def test_the_disk_must_hold_what_is_still_to_come(doctor, set_free_disk, tmp_path):
    set_free_disk(15 * 10**9)
    assert "21.2 GB needed" in doctor().about("disk", "error")
    assert "disk" in doctor(variant="Q8_0").checks("ok")
    (tmp_path / "file").touch()
    assert "Cannot write" in doctor(model_dir=tmp_path / "file/models").about("disk", "error")


@pytest.mark.parametrize(
    ("limits", "flags", "check", "status"),
    [
        ({"memory": (GIB // 2, 0, 0)}, {}, "memory", "error"),
        ({"memory": (8 * GIB, 0, 0)}, {}, "memory", "ok"),
        ({"memory": (8 * GIB, 0, 0)}, {"preset": "cpu"}, "memory", "warning"),
        ({"cpus": 1}, {"devices": "all"}, "cpus", "warning"),
        ({"pids": (100, 90)}, {}, "processes", "error"),
        ({"pids": (400, 10)}, {}, "processes", "ok"),
        ({"pids": (400, 10)}, {"devices": "all"}, "processes", "warning"),
    ],
)
def test_container_limits(doctor, host, limits, flags, check, status):
    host.add_cgroup(**limits)
    assert check in doctor(**flags).checks(status)


def test_a_port_in_use(doctor):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port}" in doctor(port=port).about("port", "error")


@pytest.mark.parametrize(
    ("used_mb", "flags", "status"),
    [
        (3000, {}, "ok"),
        (11000, {}, "warning"),
        (20000, {}, "error"),
        (19000, {"variant": "Q8_0"}, "warning"),
        (3000, {"context": 131072}, "error"),
        (15000, {"devices": "0,1", "split_mode": "layer"}, "ok"),
    ],
)
def test_free_hbm_against_the_model(doctor, host, used_mb, flags, status):
    listed = dies("910B4", 2)
    for die in listed:
        die.used_mb, die.total_mb = used_mb, 32768
    host.add_npus(listed)
    assert "hbm" in doctor(**{"devices": "0"} | flags).checks(status)


def test_a_310p_is_experimental(doctor, host):
    host.add_npus(dies("310P3", 2))
    assert "experimental" in doctor().about("npu", "warning")


def test_a_die_that_is_too_small_is_passed_over(doctor, host):
    small, large = dies("910B4", 2)
    small.total_mb, large.health = 16384, "Warning"
    host.add_npus([small, large])
    assert "on die 1" in doctor().about("placement", "ok")
    every = doctor(devices="all")
    assert "on die 1" in every.about("placement", "ok")
    assert "too small" in every.about("placement", "warning")


@pytest.mark.parametrize("variant", ["F16", "Q8_0", "Q4_0", "Q4_K_M"])
@pytest.mark.parametrize(
    ("chip", "total_mb", "fitting"),
    [
        ("910B4", 16384, None),
        ("910B4", 20000, "Q8_0"),
        ("910B4", 32768, "F16"),
        ("310P3", 20000, None),
    ],
)
def test_only_a_variant_that_runs_and_fits_is_advised(
    doctor, host, variant, chip, total_mb, fitting
):
    host.add_npus([Die(chip, total_mb=total_mb)])
    fixes = " ".join(row.fix for row in doctor(variant=variant) if row.check in ("variant", "hbm"))
    assert set(re.findall(r"--variant ?(\w*)", fixes)) == {fitting} - {None, variant}

import asyncio
import json
import os
from contextlib import ExitStack

import pytest

from omni_ascend.engine import supervisor
from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.errors import OmniError
from omni_ascend.service.assembly import assemble
from omni_ascend.service.installation import find_installation
from omni_ascend.settings import load_settings
from omni_ascend.toolchain.failures import build_failure
from tests.doctor.machine import FAULTY_VERSION, ascend_host, write_engine
from tests.support.environment import run_cli, wait_until
from tests.support.fake_host import dies
from tests.support.serving import start_serve

VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
FALLBACK = {"OMNI_SIMULATOR_BACKEND": "cann-fallback"}
ERROR_STRINGS = {
    "ctx is NULL": "without a device",
    "context is a null pointer": "without a device",
    "current device: -1": "without a device",
    "GGML_ASSERT(dst->src[1] == nullptr)": "SQR",
    "Position encoding buffer overflow": "30 seconds",
    "Can not find kernel": "second die",
    "Token2Wav: initialization failed": "speech models",
    "failed to initialize CANN:": "found no device",
    "aclrtMalloc failed": "HBM",
    "CANN error: 107001": "logical ids",
    "Set visible device failed": "logical ids",
    "ret is -8020": "Another container",
    "ret is -8005": "Another container",
    "support for Ascend910 is not implemented": "first-generation",
    "Auto-detech ascend soc type failed": "SOC_TYPE",
    "Can't find CANN_INSTALL_DIR": "ASCEND_TOOLKIT_HOME",
}


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    return ascend_host(tmp_path / "host").enter(monkeypatch)


@pytest.fixture
def engine_with(tmp_path):
    """The flags for an engine that `serve` takes for a real one."""

    def flags(first="", last_flags=""):
        engine = write_engine(tmp_path / "install", first, last_flags)
        return "--engine", engine, "--model-dir", engine.parent / "models"

    return flags


@pytest.fixture
def plan(engine_with):
    """What `serve` would launch. The dies stay claimed until the test ends."""

    def assembled(first="echo version: 1; exit", **flags):
        _, engine, _, models = engine_with(first)
        settings = load_settings({"engine": engine, "model_dir": models} | flags)
        return assemble(settings, find_installation(settings, simulate=False), (), claims)

    with ExitStack() as claims:
        yield assembled


def seen_by_engines(served):
    return sorted(start["environment"].get(VISIBLE) for start in served.journal("start"))


def planned(assembly):
    ordinary = [engine for engine in assembly.engines if not engine.is_spare]
    return [engine.launch.environment.get(VISIBLE) for engine in ordinary]


def test_each_die_gets_an_engine_that_sees_only_it_and_runs_beside_it(host, home, engine_with):
    cpus = sorted(os.sched_getaffinity(0))
    listed = dies("Ascend910", 2, first_card=4)
    for die, cpu in zip(listed, (cpus[-1], cpus[0]), strict=True):
        die.numa_node = die.logical
        host.add_numa_node(die.numa_node, f"{cpu},9000-9063")
    host.add_npus(listed)
    with start_serve(home, *engine_with(), "--devices", "all") as served:
        starts = {start["environment"][VISIBLE]: start for start in served.journal("start")}
        assert {die: s["affinity"] for die, s in starts.items()} == {"0": cpus[-1:], "1": cpus[:1]}
        for start in starts.values():
            variables = start["environment"]
            assert variables["GGML_CANN_WEIGHT_NZ"] == variables["GGML_CANN_ACL_GRAPH"] == "off"
            assert variables["ASCEND_OPP_PATH"].endswith("cann-9.1.0/opp")
            assert "-fa off" in " ".join(start["argv"])
        with served.session(), served.session():
            assert served.status()["queue"] == 0
        for placement in served.engines("placement"):
            assert set(placement) == {"llm", "audio", "vision", "tts", "flow", "vocoder"}
            assert all(place.startswith(("CANN0", "NPU")) for place in placement.values())
        assert served.engines("warnings") == [[], []]
        shown = served.cli("status").stdout
        assert "logical 1, card 4, chip 1, physical 9" in shown
        assert "llm: CANN0" in shown


def test_two_homes_never_share_a_die_and_doctor_knows_its_own(host, tmp_path, engine_with):
    flags = engine_with()
    with (
        start_serve(tmp_path / "a", *flags, wait=False) as first,
        start_serve(tmp_path / "b", *flags) as second,
    ):
        first.wait_for()
        assert (seen_by_engines(first), seen_by_engines(second)) == (["0"], ["1"])
        third = run_cli("serve", "--port", "0", *flags)
        assert third.returncode == 1
        assert third.stderr.count("taken by another omni-ascend serve") == 2

        loaded = dies("Ascend910", 2, first_card=4)
        for die in loaded:
            die.used_mb = 60000
        host.add_npus(loaded)
        doctor = ("doctor", "--json", "--port", second.url.rpartition(":")[2], *flags)
        assert second.cli(*doctor).returncode == 0
        outsider = json.loads(run_cli(*doctor).stdout)["findings"]
        assert {row["check"] for row in outsider if row["status"] == "error"} == {
            "placement",
            "port",
        }


def test_busy_and_sick_dies_are_passed_over(host, plan):
    listed = dies("910B3", 5, first_card=3)
    listed[0].used_mb, listed[1].health, listed[2].health = 30000, "Critical", "Warning"
    host.add_npus(listed)
    assert planned(plan()) == ["3"]
    rest = plan(devices="all")
    assert planned(rest) == ["2", "4"]
    assert sum(warning.startswith("Not used") for warning in rest.warnings) == 3
    assert "may not fit" in " ".join(plan(devices="0").warnings)
    with pytest.raises(OmniError, match="Critical"):
        plan(devices="1")


def test_a_refused_request_keeps_no_die(plan):
    with pytest.raises(OmniError, match=r"logical id 9 does not exist.*logical 1, .* physical 9"):
        plan(devices="0,9")
    assert planned(plan(devices="1, 0")) == ["0", "1"]


def test_inherited_visible_devices_bound_the_choice(host, home, plan, monkeypatch):
    host.add_npus(dies("Ascend910", 4))
    monkeypatch.setenv(VISIBLE, "1,3")
    with pytest.raises(OmniError, match=f"hidden by {VISIBLE}"):
        plan(devices="0")
    with start_serve(home, "--devices", "all") as served:
        assert seen_by_engines(served) == ["1", "3"]
    monkeypatch.setenv(VISIBLE, "2, 3")
    assert "stops at the space" in " ".join(plan().warnings)


def test_a_named_die_serves_although_the_layout_is_unknown(host, home, plan, monkeypatch):
    host.set_npu_smi("| chips: 2 |\n")
    with pytest.raises(OmniError, match=r"unknown layout.*--devices"):
        plan()
    with start_serve(home, "--devices", "1") as served:
        assert seen_by_engines(served) == ["1"]
        assert "taken on trust" in served.output()
        with pytest.raises(OmniError, match="taken by another"):
            plan(devices="1")
    monkeypatch.setenv(VISIBLE, "1")
    with pytest.raises(OmniError, match="hidden"):
        plan(devices="0")


def test_a_split_engine_sees_its_dies_in_ascending_order(host, home):
    listed = dies("310P3", 2)
    listed[0].health = "Warning"
    host.add_npus(listed)
    with start_serve(home, "--devices", "all", "--split-mode", "layer") as served:
        assert seen_by_engines(served) == ["0,1"]
        assert "--split-mode layer" in " ".join(served.journal("start")[0]["argv"])
        assert served.engines("placement")[0]["llm"] == "CANN0+CANN1"
        assert "split over several dies" in served.output()


def test_replicas_of_the_simulator_take_no_die(home, plan):
    with start_serve(home, "--replicas", "2") as served:
        assert served.engines("device") == ["simulator"] * 2
        assert planned(plan(devices="all")) == ["0", "1"]


def test_a_given_engine_is_asked_its_version_on_one_die(plan):
    assembly = plan(f'echo "version: on ${VISIBLE}"; exit', devices="1")
    assert assembly.environment["engine_version"] == "version: on 1"


def test_a_fall_to_the_cpu_fails_at_once_with_its_cause(home, engine_with):
    env = FALLBACK | {"OMNI_SIMULATOR_LOG_LINE": "failed to initialize CANN: 507899"}
    with start_serve(home, *engine_with(), env=env, wait=False) as served:
        assert served.exit_code() == 1
        assert len(served.journal("start")) == 1
        for told in (served.output(), served.cli("status").stderr):
            assert "sits on the CPU" in told
            assert "CANN found no device" in told
            assert "--allow-cpu-fallback" in told


def test_a_language_model_on_the_cpu_is_not_explained_by_speech(home, engine_with):
    with start_serve(home, *engine_with(), env=FALLBACK, wait=False) as served:
        assert served.exit_code() == 1
        assert "no kernels for this variant" in served.output()
        assert "Speech" not in served.output()


def test_an_allowed_fallback_a_faulty_revision_and_an_open_port_are_warned_of(home, engine_with):
    flags = engine_with(FAULTY_VERSION, "--host 0.0.0.0")
    with start_serve(home, *flags, "--allow-cpu-fallback", env=FALLBACK) as served:
        assert served.engines("placement")[0]["llm"] == "CPU"
        for told in (served.output(), served.cli("status").stdout):
            assert "run on the CPU, which is slower: llm" in told
            assert "09f5c3f (master, b262) crashes on speech" in told
            assert "listens on 0.0.0.0:" in told


def test_status_explains_the_die_that_fails_while_the_other_serves(home, engine_with):
    flags = engine_with(f'[ "${VISIBLE}" = 1 ] && {{ echo "aclrtMalloc failed"; exit 1; }}')
    with start_serve(home, *flags, "--devices", "0,1", wait=False) as served:
        wait_until(lambda: served.engines("state") == ["ready", "failed"], "one engine to fail")
        for told in (served.output(), served.cli("status").stdout):
            assert "(HBM) is exhausted" in told
        assert served.turn("Hello")[-1]["type"] == "response.done"


@pytest.mark.parametrize(("line", "words"), ERROR_STRINGS.items())
def test_error_strings_are_explained_by_serve_and_build(plan, monkeypatch, home, line, words):
    monkeypatch.setattr(supervisor, "_STARTS_ALLOWED", 1)
    # An exit with status 0 before listening is a failure too.
    (engine,) = (each for each in plan(f'echo "{line}"; exit 0').engines if not each.is_spare)
    asyncio.run(engine.run())
    assert engine.state is supervisor.State.FAILED
    for error in (engine.last_error, build_failure("Configuring", line, home / "build.log")):
        assert words in error.cause
        assert diagnose(line).fix in error.fix


def test_a_dry_run_follows_the_chip_even_if_every_die_is_hidden(host):
    host.add_npus(dies("910B2", 2, first_card=4))
    shown = run_cli("build", "--dry-run", env={VISIBLE: "4"}).stdout
    assert "Preset: cann-910b" in shown
    assert "SOC_TYPE=Ascend910B2" in shown
    assert f"CANN_INSTALL_DIR={host.root}/usr/local/Ascend/cann-9.1.0" in shown

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import OmniError
from omni_ascend.settings import load_settings, specs
from omni_ascend.support import files
from omni_ascend.toolchain.plan import bounded_jobs, plan_build
from omni_ascend.toolchain.presets import preset_variables
from omni_ascend.toolchain.projects import OMNI_ENGINE, TEXT_ENGINE
from omni_ascend.toolchain.revisions import known_faults
from tests.support.environment import run_cli
from tests.support.fake_host import GIB, dies

PRESETS = [name for name in specs()["preset"].choices if name != "auto"]


def plan(**flags):
    return plan_build(load_settings(flags))


@pytest.mark.parametrize("preset", PRESETS)
def test_cmake_resolves_each_preset_as_we_do(preset, tmp_path, monkeypatch):
    shutil.copy(files.bundled("cmake_presets") / "CMakePresets.json", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(empty NONE)\n"
    )
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", "/cann")
    made = plan(preset="cpu")
    ninja = f"-DCMAKE_MAKE_PROGRAM={made.variables['CMAKE_MAKE_PROGRAM']}"
    subprocess.run([made.cmake, "--preset", preset, ninja], cwd=tmp_path, check=True)
    text = (tmp_path / f"build-{preset}/CMakeCache.txt").read_text()
    cache = dict(re.findall(r"^(\w+):\w+='?(.*?) ?'?$", text, re.MULTILINE))
    ours = preset_variables(preset, "/cann")
    assert {name: cache[name] for name in ours} == ours
    assert ours["LLAMA_OPENSSL"] == ours["LLAMA_BUILD_UI"] == ours["LLAMA_USE_PREBUILT_UI"] == "OFF"
    flags = ours["CMAKE_CXX_FLAGS"].split()
    assert {"-DCPPHTTPLIB_TCP_NODELAY=1", "-DCPPHTTPLIB_THREAD_POOL_COUNT=8"} <= set(flags)
    cann = preset.startswith("cann")
    assert (ours["GGML_CANN"] == "ON", "SOC_TYPE" in ours, "-I/cann/include" in flags) == (
        cann,
    ) * 3


def test_a_toolkit_path_stays_one_word_and_own_flags_are_kept(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O1 -g")
    variables = preset_variables("cann-910b", "/my cann;x")
    assert shlex.split(variables["CMAKE_CXX_FLAGS"])[-3:] == ["-I/my cann;x/include", "-O1", "-g"]
    assert variables["CANN_INSTALL_DIR"] == "/my cann;x"


@pytest.mark.parametrize(
    ("chip", "preset", "soc_type"),
    [
        ("Ascend910", "cann-910c", "Ascend910"),
        ("910B4", "cann-910b", "Ascend910B4"),
        ("310P3", "cann-310p", "Ascend310P3"),
    ],
)
def test_auto_follows_the_chip(host, chip, preset, soc_type):
    toolkit = host.add_npus(dies(chip)).add_toolkit()
    made = plan()
    assert (made.choice.preset, made.variables["SOC_TYPE"]) == (preset, soc_type)
    assert chip in made.choice.reason
    assert f"-I{toolkit}/include" in made.variables["CMAKE_CXX_FLAGS"]
    assert "-lascendcl" in made.variables["CMAKE_SHARED_LINKER_FLAGS"]


def test_auto_without_ascend_takes_cuda_or_the_cpu(host):
    assert plan().choice.preset == "cpu"
    host.write("opt/bin/nvidia-smi", "#!/bin/sh\necho GPU 0\n")
    assert plan().choice.preset == "cuda"


def test_auto_never_takes_the_cpu_when_npu_smi_fails(host):
    host.set_npu_smi("dcmi module initialize failed. ret is -8005", status=1)
    with pytest.raises(OmniError, match="--preset cann-910c"):
        plan()
    host.add_hardware(dies("Ascend910"))
    assert plan().choice.preset == "cann-910c"


@pytest.mark.parametrize("chip", ["910B", "310B4"])
def test_auto_refuses_an_unsupported_chip(host, chip):
    host.add_npus(dies(chip))
    with pytest.raises(OmniError, match=f"does not support.*{chip}"):
        plan()


def test_an_explicit_preset_needs_neither_npu_smi_nor_a_toolkit_for_a_dry_run(host, home, tmp_path):
    host.script_npu_smi(f"touch {tmp_path}/asked")
    result = run_cli("build", "--dry-run", "--preset", "cann-310p", "--jobs", "3")
    assert result.returncode == 0
    for expected in (
        "-DSOC_TYPE=Ascend310P3",
        OMNI_ENGINE.pinned_commit,
        "-j 3 --target llama-omni-server",
    ):
        assert expected in result.stdout
    assert "No CANN toolkit" in result.stderr
    assert not (tmp_path / "asked").exists()
    assert not list(home.iterdir())


def test_the_text_engine_shares_the_presets_but_not_the_configured_source(home, tmp_path):
    (home / "config.toml").write_text('source = "omni.tar.gz"\nref = "mine"\n')
    dry_run = ("build", "--text-engine", "--dry-run", "--preset", "cann-910c")
    said = run_cli(*dry_run).stdout
    assert f"ggml-org/llama.cpp.git at {TEXT_ENGINE.pinned_commit}" in said
    assert said.endswith("--target llama-server\n")
    for option in ("SOC_TYPE=Ascend910", "USE_ACL_GRAPH=OFF", "LLAMA_BUILD_UI=OFF", "WEBUI=OFF"):
        assert option in said
    (tmp_path / "CMakeLists.txt").touch()
    said = run_cli(*dry_run, env={"OMNI_ASCEND_TEXT_SOURCE": str(tmp_path)}).stdout
    assert f"Source: {tmp_path}\n" in said


def test_jobs_fit_the_container(host):
    host.add_cgroup(cpus=64, memory=(4 * GIB, 3 * GIB, 0))
    assert (plan().jobs, plan().warnings) == (1, ())
    assert plan(build_jobs=8).jobs == 8
    assert "8 GB" in plan(build_jobs=8).warnings[0]


@given(st.integers(1, 1000), st.integers(0, 1 << 42))
def test_jobs_are_the_most_that_fit(cpus, memory):
    jobs = bounded_jobs(cpus, memory)
    assert 1 <= jobs <= cpus
    assert jobs == 1 or jobs * GIB <= memory
    assert jobs == cpus or (jobs + 1) * GIB > memory


def test_ccache_is_used_when_present(host):
    ccache = host.write("opt/bin/ccache", "#!/bin/sh\n")
    ccache.chmod(0o755)
    assert plan().variables["CMAKE_CXX_COMPILER_LAUNCHER"] == str(ccache)


def test_cmake_and_ninja_do_not_come_from_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    made = plan(preset="cpu")
    for program in map(Path, (made.cmake, made.variables["CMAKE_MAKE_PROGRAM"])):
        assert program.is_file()
        assert program.is_relative_to(Path(sys.prefix).resolve())


@pytest.mark.parametrize(
    "revision",
    ["09f5c3f", "b262", "version: 248 (F5771F88)\nbuilt with GNU", "6eeeb4d" + "0" * 33],
)
def test_faulty_revisions_are_known(revision):
    assert "speech" in known_faults(revision)


@pytest.mark.parametrize(
    "revision", ["", "0", OMNI_ENGINE.pinned_commit, "b06198f", "version: 0 (unknown)"]
)
def test_other_revisions_get_no_warning(revision):
    assert known_faults(revision) is None

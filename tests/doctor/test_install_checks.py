import shutil
import subprocess

import gguf
import pytest

from omni_ascend.models.download.progress import Progress
from omni_ascend.models.stamps import measure_digest
from omni_ascend.toolchain.record import BuildRecord, save_build
from tests.doctor.machine import FAULTY_VERSION, pin_simulated_weights, write_engine
from tests.models.weights import AUDIO, LLM, VOICE
from tests.support.fake_host import dies

STARTS = "echo 'version: 1 (abcdef0)'; exit"


@pytest.fixture
def pinned(tmp_path):
    pin_simulated_weights(tmp_path)
    return {"model_dir": tmp_path / "models", "lock": tmp_path / "small.lock"}


@pytest.mark.parametrize(
    ("chip", "variant", "status"),
    [
        ("910B3", "f16", "ok"),
        ("910B3", "Q8_0", "warning"),
        ("910B3", "q4_k_m", "error"),
        ("310P3", "Q8_0", "error"),
    ],
)
def test_variants_that_fall_to_the_cpu(doctor, host, chip, variant, status):
    host.add_npus(dies(chip))
    assert "variant" in doctor(variant=variant).checks(status)
    assert not doctor(variant=variant, allow_cpu_fallback=True).checks("error")


def test_a_renamed_file_is_judged_by_its_header(doctor, pinned):
    writer = gguf.GGUFWriter(pinned["model_dir"] / LLM, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert "Q4_K_M" in doctor(model_dir=pinned["model_dir"]).about("variant", "error")


def test_an_unknown_variant_is_told_once(doctor):
    assert doctor(variant="Q9").checks("error") == {"models"}


def test_missing_files_are_a_next_step(doctor, pinned):
    assert "models" in doctor(**pinned).checks("ok")
    (pinned["model_dir"] / VOICE).unlink()
    assert VOICE in doctor(**pinned).about("models", "next")
    assert "models" in doctor(**pinned, speech=False).checks("ok")


def test_own_weights_need_not_match_the_lock(doctor, pinned, set_free_disk):
    set_free_disk(2 * 10**9)
    rows = doctor(model_dir=pinned["model_dir"])
    assert {"models", "disk"} <= rows.checks("ok")


def test_a_damaged_file_stops_serve_but_not_a_download(doctor, pinned):
    audio = pinned["model_dir"] / AUDIO
    audio.write_bytes(audio.read_bytes()[:-8])
    assert f"{AUDIO} is truncated" in doctor(**pinned).about("models", "error")
    assert not doctor(**pinned, will_download=True).checks("error")


def test_a_git_lfs_pointer_is_named(doctor, pinned):
    (pinned["model_dir"] / AUDIO).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{AUDIO} is a Git LFS pointer" in doctor(**pinned).about("models", "error")


def test_a_checksum_known_to_be_wrong(doctor, pinned):
    audio = pinned["model_dir"] / AUDIO
    audio.write_bytes(audio.read_bytes()[:-1] + b"x")
    measure_digest(pinned["model_dir"], AUDIO, Progress())
    assert "checksum" in doctor(**pinned).about("models", "warning")


def test_a_given_engine_needs_no_compiler(doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "absent")
    rows = doctor(engine=write_engine(tmp_path, FAULTY_VERSION))
    assert "crashes on speech" in rows.about("engine", "warning")
    assert not rows.checks("error")
    assert "not an executable" in doctor(engine=tmp_path).about("engine", "error")


def test_an_engine_whose_version_aborts_is_told_with_both_versions(doctor, tmp_path):
    abort = "echo 'EE1001 rtMemGetInfoEx execute failed, reason=[context pointer null]'; exit 134"
    told = doctor(engine=write_engine(tmp_path, abort)).about("engine", "error")
    assert "driver or toolkit fault" in told
    assert "Driver 25.5.1, CANN 9.1.0" in told
    assert "engine" in doctor(engine=write_engine(tmp_path, "exit 2")).checks("warning")


def test_an_engine_for_another_processor_is_known_by_its_signal(doctor, tmp_path):
    told = doctor(engine=write_engine(tmp_path, "kill -ILL $$")).about("engine", "error")
    assert "built for another processor" in told


NO_DEVICE = "echo 'ggml_cann_init: failed to initialize CANN: (null)'; " + STARTS


@pytest.mark.parametrize("start", [NO_DEVICE, "export OMNI_SIMULATOR_BACKEND=cpu"])
def test_an_engine_that_finds_no_device_is_an_error_as_in_serve(doctor, tmp_path, start):
    engine = write_engine(tmp_path, start)
    assert "would run without the NPU" in doctor(engine=engine).about("engine", "error")
    assert not doctor(engine=engine, allow_cpu_fallback=True).checks("error")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fast"], "rejected one of its flags"),
        (["--temp"], "rejected one of its flags"),
        (["-ngl", "0"], "offload nothing"),
    ],
)
def test_engine_flags_that_would_stop_serve(doctor, tmp_path, flags, words):
    engine = write_engine(tmp_path)
    assert words in doctor(engine=engine, engine_flags=flags).about("engine", "error")
    assert not doctor(engine=engine, engine_flags=["--temp", "0"]).checks("error")


def test_a_damaged_file_that_the_download_leaves_alone_stops_it(doctor, pinned):
    (pinned["model_dir"] / LLM).unlink()
    (pinned["model_dir"] / VOICE).write_bytes(b"<html>")
    assert VOICE in doctor(**pinned, speech=False, will_download=True).about("models", "error")
    assert not doctor(**pinned, will_download=True).checks("error")


@pytest.mark.parametrize("setting", ["tls_cert", "tls_key"])
def test_a_certificate_that_serve_cannot_load(doctor, tmp_path, setting):
    assert "--tls-key" in doctor(**{setting: tmp_path / "absent.pem"}).about("tls", "error")


def test_libraries_show_a_cpu_engine_and_a_broken_one(doctor, tmp_path):
    def compile_c(source, *flags):
        command = ["cc", "-xc", "-", "-L.", "-Wl,--no-as-needed", *flags]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    compile_c("int unused;", "-shared", "-o", "libggml-cpu.so")
    for name in ("ggml-cann", "opapi_math"):
        shutil.copy(tmp_path / "libggml-cpu.so", tmp_path / f"lib{name}.so")
    compile_c("int main() {}", "-o", "cpu", "-lggml-cpu")
    compile_c("int main() {}", "-o", "cann", "-lggml-cpu", "-lggml-cann", "-lopapi_math")
    assert "no CANN backend" in doctor(engine=tmp_path / "cpu").about("build", "error")
    assert not doctor(engine=tmp_path / "cann").checks("error")
    (tmp_path / "libopapi_math.so").unlink()
    told = doctor(engine=tmp_path / "cann").about("libraries", "error")
    assert "libopapi_math.so" in told
    assert "--toolkit" in told


@pytest.mark.parametrize(
    ("preset", "version", "status", "words"),
    [
        ("cann-310p", "9.1.0", "error", "--preset cann-910c"),
        ("cann-910b", "9.1.0", "warning", "another chip"),
        ("cann-910c", "8.5.0", "warning", "built with CANN 8.5.0, and would run with 9.1.0"),
        ("cpu", None, "warning", "without the NPU"),
    ],
)
def test_a_build_for_another_machine(doctor, home, preset, version, status, words):
    engine = write_engine(home, STARTS)
    save_build(home, BuildRecord(engine, preset, None, None, home / "gone", version))
    assert words in doctor().about("build", status)


def test_a_build_keeps_its_toolkit_when_a_newer_one_arrives(doctor, host, home):
    toolkit = host.add_toolkit("9.1.0")
    engine = write_engine(home, STARTS)
    save_build(home, BuildRecord(engine, "cann-910c", None, None, toolkit, "9.1.0"))
    host.add_toolkit("9.2.0")
    rows = doctor()
    assert "CANN 9.1.0" in rows.about("toolkit", "ok")
    assert "engine" in rows.checks("ok")
    assert "build" not in {row.check for row in rows}

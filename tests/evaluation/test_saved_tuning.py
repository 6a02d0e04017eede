"""How `serve` applies a saved tuning, and what it tells reports about the weights."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import replace

import pytest

from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.models.lockfile import load_lock, write_lock
from omni_ascend.models.stamps import stamp_written
from omni_ascend.service.assembly import assemble
from omni_ascend.service.installation import find_installation
from omni_ascend.service.tuning import key_of, save_tuning
from omni_ascend.settings import load_settings
from tests.support.fake_host import FakeHost, dies

SAVED = {
    "flash_attention": "on",
    "threads": 1,
    "numa_pinning": "off",
    "vocoder_device": "cpu",
    "vocoder_threads": 16,
    "operator_fusion": "on",
    "weight_layout": "nz",
}


@pytest.fixture
def key(tmp_path, monkeypatch):
    near = [replace(die, numa_node=0) for die in dies()]
    FakeHost(tmp_path / "host").add_npus(near).add_numa_node(0, "0-4095").enter(monkeypatch)
    return key_of(find_installation(load_settings(), simulate=True), survey_npus().devices)


def assembled(*engine_flags, real=False, **flags):
    settings = load_settings(flags)
    installation = replace(find_installation(settings, simulate=True), simulated=not real)
    with ExitStack() as claims:
        return assemble(settings, installation, engine_flags, claims)


def test_every_saved_setting_is_applied(home, key):
    assert assembled().engines[0].launch.cpus
    save_tuning(home, key, SAVED)
    assembly = assembled()
    (launch,) = (engine.launch for engine in assembly.engines if not engine.is_spare)
    assert (launch.flags, launch.threads, launch.cpus) == (("-fa", "on"), 1, None)
    variables = launch.variables()
    assert (variables["OMNI_VOC_DEVICE"], variables["GGML_CANN_WEIGHT_NZ"]) == ("cpu", "on")
    assert (variables["OMNI_T2W_THREADS"], variables["GGML_CANN_OPERATOR_FUSION"]) == ("16", "on")
    assert assembly.environment["tuning"] == SAVED


def test_the_users_flags_and_variables_win(home, key, monkeypatch):
    save_tuning(home, key, SAVED)
    monkeypatch.setenv("GGML_CANN_WEIGHT_NZ", "off")
    assembly = assembled("--flash-attn", "off", threads=5)
    (launch,) = (engine.launch for engine in assembly.engines if not engine.is_spare)
    assert (launch.flags, launch.threads) == (("--flash-attn", "off"), 5)
    assert launch.variables()["GGML_CANN_WEIGHT_NZ"] == "off"
    assert assembly.environment["tuning_overridden"] == {
        "flash_attention": "-fa",
        "threads": "--threads",
        "weight_layout": "GGML_CANN_WEIGHT_NZ",
    }


@pytest.mark.parametrize(("part", "warns"), [("chip", False), ("build", True), ("model", True)])
def test_a_tuning_for_something_else_is_kept_but_not_applied(home, key, part, warns):
    save_tuning(home, replace(key, **{part: "other"}), SAVED)
    assembly = assembled()
    assert (assembly.environment["tuning"], bool(assembly.warnings)) == ({}, warns)
    assert len(json.loads(save_tuning(home, key, {}).read_text())["entries"]) == 2


@pytest.mark.parametrize(
    "spoil", [("{", ""), ('"version": 1', '"version": 2'), ('"on"', '"on --mlock"'), ("key", "k")]
)
def test_a_record_that_cannot_be_used_only_warns(home, key, spoil):
    path = save_tuning(home, key, SAVED)
    path.write_text(path.read_text().replace(*spoil))
    assembly = assembled()
    assert assembly.engines[0].launch.flags == ("-fa", "off")
    assert "The saved tuning is not used" in assembly.warnings[0]


def test_the_digest_says_how_it_is_known(home, key):
    folder, lock = home / "simulator/models", load_lock(None)
    pin = lock.llm("F16")
    data = (folder / pin.path).read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    ours = replace(pin, size=len(data), sha256=digest)
    write_lock(replace(lock, files=(ours, *lock.companions)), home / "our.lock")

    def known(**flags):
        facts = assembled(real=True, model_dir=folder, **flags).environment
        return facts["model_sha256"], facts["model_sha256_source"]

    assert known() == (None, "unknown")
    assert known(lock=home / "our.lock") == (digest, "pinned, not verified")
    stamp_written(folder, pin.path, digest)
    assert known(lock=home / "our.lock") == (digest, "verified by download")
    assert known() == (digest, "measured, and not the pinned one")

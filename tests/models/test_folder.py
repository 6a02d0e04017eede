import struct

import pytest

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.models.folder import inspect_folder
from omni_ascend.models.lockfile import load_lock
from tests.models.weights import AUDIO, FILES, LLM, VISION, VOICE, lock_for

# One tensor, "t", of eight 32-bit floats.
GGUF = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"t", 1, 8, 0, 0).ljust(96, b"\0")


@pytest.fixture(autouse=True)
def weights(folder):
    for path in FILES:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(GGUF)


def inspect(folder, variant="f16"):
    return inspect_folder(folder, load_lock(None), variant)


def test_a_whole_folder_passes_without_matching_the_lock(folder):
    found = inspect(folder)
    assert (found.llm, found.vision, found.speech) == (folder / LLM, True, True)
    assert (found.size_bytes, found.warnings) == (10 * len(GGUF), ())
    assert inspect_folder(folder, lock_for({LLM: b"x"}), "F16") == found


def test_every_fault_is_named_at_once(folder):
    (folder / AUDIO).unlink()
    (folder / LLM).write_bytes(GGUF[:-1])
    (folder / VISION).write_bytes(b"")
    (folder / VOICE).write_bytes(b"<html>")
    with pytest.raises(OmniError) as raised:
        inspect(folder)
    for path, fault in {AUDIO: "missing", LLM: "truncated", VISION: "empty", VOICE: "not"}.items():
        assert f"{path} is {fault}" in raised.value.cause
    assert "omni-ascend download --variant F16" in raised.value.fix


@pytest.mark.parametrize(("path", "abilities"), [(VISION, (False, True)), (VOICE, (True, False))])
def test_a_missing_optional_file_is_a_warning(folder, path, abilities):
    (folder / path).unlink()
    found = inspect(folder)
    assert (found.vision, found.speech) == abilities
    assert [path in warning for warning in found.warnings] == [True]


def test_leaving_out_all_speech_is_no_warning(folder):
    for path in FILES.keys() - {LLM, AUDIO, VISION}:
        (folder / path).unlink()
    assert (inspect(folder).speech, inspect(folder).warnings) == (False, ())


@pytest.mark.parametrize("variant", ["Q8_0", "Q6_K"])
def test_another_variant_is_suggested_and_usable_pinned_or_not(folder, variant):
    other = (folder / LLM).rename(folder / LLM.replace("F16", variant))
    with pytest.raises(OmniError, match=f"add --variant {variant}"):
        inspect(folder)
    assert inspect(folder, variant.lower()).llm == other
    with pytest.raises(UsageError):
        inspect(folder, "Q9")


def test_a_folder_one_level_off_is_pointed_out(folder):
    for wrong in (folder.parent, folder / LLM):
        with pytest.raises(OmniError) as raised:
            inspect(wrong)
        assert f"--model-dir {folder}." in raised.value.fix

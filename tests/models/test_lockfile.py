import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.models.lockfile import load_lock, parse_file, write_lock
from omni_ascend.support.files import bundled

TEXT = bundled("models.lock").read_text()


def with_first_file(tmp_path, **changes):
    record = json.loads(TEXT)
    record["files"][0] |= changes
    (tmp_path / "lock").write_text(json.dumps(record))
    return tmp_path / "lock"


def test_the_bundled_lock_pins_the_guides_ten_files():
    lock = load_lock(None)
    assert sorted(lock.variants) == ["F16", "Q4_0", "Q4_K_M", "Q5_K_M", "Q8_0"]
    assert len(lock.select("f16")) == 10
    assert sum(file.size for file in lock.select("f16")) == 20_230_541_824
    assert [file.role for file in lock.select("Q8_0", speech=False)] == ["llm", "audio", "vision"]


def test_an_unknown_variant_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"Q9.*F16, Q8_0, Q5_K_M, Q4_K_M, Q4_0"):
        load_lock(None).select("Q9")


def test_writing_gives_back_the_same_text(tmp_path):
    write_lock(load_lock(None), tmp_path / "lock")
    assert (tmp_path / "lock").read_text() == TEXT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_edited_on_windows_means_the_same(tmp_path, encoding):
    digest = load_lock(None).files[0].sha256
    text = TEXT.replace("\n", "\r\n").replace("audio/", "audio\\\\").replace(digest, digest.upper())
    (tmp_path / "lock").write_bytes(text.encode(encoding))
    assert load_lock(tmp_path / "lock") == load_lock(None)


@pytest.mark.parametrize("path", ["../x", "/tmp/x", "a/../../x", "..\\x", "C:\\x", "~/x"])
def test_a_path_that_leaves_the_folder_is_refused(tmp_path, path):
    with pytest.raises(OmniError, match="leaves the model folder"):
        load_lock(with_first_file(tmp_path, path=path))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": "16 GB"}, r"`files\[0\].size` must be"),
        ({"size": True}, r"`files\[0\].size` must be"),
        ({"size": float("nan")}, r"`files\[0\].size` must be"),
        ({"size": 0}, r"`files\[0\].size` must be"),
        ({"sha256": "abc"}, "64 hexadecimal"),
        ({"role": "voice"}, r"`files\[0\].role` must be one of llm, audio"),
        ({"variant": None}, "has no variant"),
        ({"variant": "q8_0"}, "Q8_0 has two entries"),
        ({"path": ".omni-ascend/download.lock"}, "cannot name a model file"),
    ],
)
def test_a_wrong_entry_is_named(tmp_path, change, words):
    with pytest.raises(OmniError, match=words):
        load_lock(with_first_file(tmp_path, **change))


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "not valid JSON"), ("[]", "no version"), ('{"version": 2}', "newer omni-ascend")],
)
def test_another_kind_of_file_is_refused(tmp_path, text, words):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(OmniError, match=words):
        load_lock(tmp_path / "lock")


@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", " ", "\0"])).map("".join))
def test_any_accepted_path_stays_inside(tmp_path, path):
    entry = {"path": path, "size": 1, "sha256": "0" * 64, "role": "audio"}
    with suppress(OmniError):
        assert tmp_path.resolve() in (tmp_path / parse_file(entry).path).resolve().parents

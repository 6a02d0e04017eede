import hashlib
from dataclasses import replace

import numpy as np
import pytest

from omni_ascend.errors import OmniError
from omni_ascend.models.download.progress import Progress
from omni_ascend.settings import Settings
from omni_ascend.voices import extractors
from tests.support.hub import FakeHub
from tests.support.stored_voices import SPEAKER_MODEL, TOKENIZER, speech, write_extractors


def bundle_of(clip, folder):
    return extractors.prompt_bundle(clip, folder / TOKENIZER, folder / SPEAKER_MODEL)


@pytest.mark.parametrize("samples", [32256, 33001, 96000, 96256, 112128])
def test_the_bundle_has_the_only_shapes_that_the_engine_takes(tmp_path, samples):
    bundle = bundle_of(speech(2)[:samples], write_extractors(tmp_path))
    tokens = len(np.frombuffer(bundle["prompt_tokens_i32.bin"], "<i4"))
    assert tokens == -(-(samples // 160) // 4)
    assert len(bundle["prompt_mel_btc_f32.bin"]) == (tokens - 3) * 2 * 80 * 4
    assert len(bundle["spk_f32.bin"]) == 192 * 4


@pytest.mark.parametrize(
    ("shape", "message"),
    [({"speaker_size": 512}, "campplus.onnx .* 192"), ({"frames_a_token": 2}, "25 tokens")],
)
def test_another_model_under_the_same_name_is_refused(tmp_path, shape, message):
    with pytest.raises(OmniError, match=message):
        bundle_of(speech(), write_extractors(tmp_path, **shape))


def test_a_git_lfs_pointer_is_named(tmp_path):
    (write_extractors(tmp_path) / TOKENIZER).write_text("version 1\noid sha256:0\nsize 1\n")
    with pytest.raises(OmniError, match=f"{TOKENIZER} cannot be loaded"):
        bundle_of(speech(), tmp_path)


@pytest.mark.parametrize("name", [extractors.TOKENIZER.path, "speech_tokenizer_v2.onnx"])
def test_a_folder_may_be_a_copy_of_a_repository(home, tmp_path, name):
    def obtain():
        return extractors.obtain([extractors.TOKENIZER], Settings(home), tmp_path, Progress())

    with pytest.raises(OmniError, match=f"has no {TOKENIZER}"):
        obtain()
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    assert obtain() == [tmp_path / name]


def test_a_download_is_held_to_its_digest_and_made_once(home):
    digest = hashlib.sha256(b"right").hexdigest()
    file = replace(extractors.SPEAKER_MODEL, size=5, sha256=digest)
    with FakeHub({file.path: b"wrong"}) as hub:
        settings = Settings(home, hub="huggingface", endpoint=hub.url)
        with pytest.raises(OmniError, match="--extractors"):
            extractors.obtain([file], settings, None, Progress())
        assert not list(home.rglob("*.onnx"))
        hub.publish(file.path, b"right")
        [path] = extractors.obtain([file], settings, None, Progress())
        asked = len(hub.seen)
        assert extractors.obtain([file], settings, None, Progress()) == [path]
        assert (path.read_bytes(), len(hub.seen)) == (b"right", asked)

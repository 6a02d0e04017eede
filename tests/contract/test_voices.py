"""From a recording to a voice that the engine loads."""

import gguf
import numpy as np
import pytest

from omni_ascend.media.audio import load_audio
from omni_ascend.voices.extractors import SpeakerModel
from omni_ascend.voices.store import VoiceStore
from tests.support.environment import run_cli
from tests.support.stored_voices import SPEAKER_MODEL, SPOKEN_CLIP, write_extractors


@pytest.fixture(scope="module")
def added(engine_kind, tmp_path_factory):
    home = tmp_path_factory.mktemp("voices")
    result = run_cli(
        *("voices", "add", "anna", SPOKEN_CLIP, *engine_kind.serve_arguments),
        *("--extractors", write_extractors(home / "onnx")),
        env={"OMNI_ASCEND_HOME": str(home)},
    )
    assert result.returncode == 0, result.stderr
    return home, VoiceStore(home).get("anna")


def test_the_engine_exports_the_cache_of_the_clip(engine_kind, added):
    home, voice = added
    cache = gguf.GGUFReader(voice.folder / "prompt_cache.gguf")
    if engine_kind.real:
        [speaker] = (each.data for each in cache.tensors if each.name == "prompt_cache.spk_cb")
        expected = SpeakerModel(home / "onnx" / SPEAKER_MODEL).vector(load_audio(voice.clip))
        np.testing.assert_allclose(speaker, expected, atol=1e-5)
    else:
        assert "simulated.bundle" in cache.fields

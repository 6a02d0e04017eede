"""From a recording to a voice that the engine loads."""

import json

import gguf
import numpy as np
import pytest

from omni_ascend.media.audio import load_audio
from omni_ascend.voices.extractors import SpeakerModel
from omni_ascend.voices.store import VoiceStore
from tests.support.environment import run_cli
from tests.support.serving import start_serve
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


def test_the_server_speaks_from_that_cache_and_check_measures_it(engine_kind, added):
    home, voice = added
    with start_serve(home, *engine_kind.serve_arguments) as served:
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 10}
        body |= {"modalities": ["audio"], "audio": {"voice": "anna"}}
        reply = served.post("/v1/chat/completions", body)
        assert reply.json()["choices"][0]["message"]["audio"]["data"]
        loaded = home / "run/engine-0/models/token2wav-gguf/prompt_cache.gguf"
        assert loaded.samefile(voice.folder / "prompt_cache.gguf")
        assert f"using prompt_cache from {loaded}" in (home / "logs/engine-0.log").read_text()
        checked = served.cli("check", "--voice", "anna", "--extractors", home / "onnx", "--json")
    measured = json.loads(checked.stdout)["voice"]
    assert None not in (measured["similarity"], measured["default_similarity"]), checked.stdout

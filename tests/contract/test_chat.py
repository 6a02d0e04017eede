"""`chat` on both protocols, against the gateway and against a bare engine."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from tests.support import samples
from tests.support.engines import start_bare_engine, write_simulator_launcher
from tests.support.environment import run_cli
from tests.support.serving import start_serve
from tests.support.wire import text_of


@pytest.fixture(scope="module")
def gateway(engine_kind, tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("chat"), *engine_kind.serve_arguments) as served:
        yield served


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "问题.wav"
    sound = samples.tone(2, rate=44_100)
    soundfile.write(path, np.stack([sound, sound], axis=1), 44_100, "PCM_24")
    return path


def chat(server, *arguments):
    result = run_cli("chat", "--url", server.url, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_a_question_with_audio_gets_text_and_whole_speech(
    request, engine_kind, clip, way, protocol
):
    spoken = clip.with_name("reply.wav")
    arguments = ["Why?", "--audio", clip, "--speak", spoken, "--system", "Be brief"]
    reply = chat(request.getfixturevalue(way), *arguments, "--protocol", protocol)
    info = soundfile.info(spoken)
    assert (info.samplerate, info.channels) == (24_000, 1)
    if engine_kind.real:
        assert reply["text"].endswith("sounds alike.")
        assert 3.2 <= info.duration <= 3.4
    else:
        assert 'text "Why?", audio 2.0 s at 440 Hz. System prompt "Be brief"' in reply["text"]
        assert info.duration == pytest.approx(0.04 * len(reply["text"]), abs=0.05)


@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_the_question_and_long_audio_are_read_from_the_first_turn(
    request, engine_kind, tmp_path, way
):
    server, clip = request.getfixturevalue(way), tmp_path / "long.flac"
    soundfile.write(clip, samples.with_pauses([20, 20]), 16_000)
    server.session().close()  # loads the models, which does not make a first turn safe
    both = chat(server, "q" * 200, "--audio", clip)
    assert 200 + 400 < both["metrics"]["kv_cache_length"] - 120 < 200 + 400 + 250


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
def test_a_busy_bare_engine_is_named_and_left_unharmed(bare_engine, protocol):
    with bare_engine.warm_up().session() as wire:
        result = run_cli("chat", "Hello", "--url", bare_engine.url, "--protocol", protocol)
        assert text_of(wire.turn("Hello"))
    assert result.returncode == 1
    assert "busy" in result.stderr


@pytest.fixture
def without_speech_or_vision(engine_kind, tmp_path):
    folder = tmp_path / "models"
    ignore = shutil.ignore_patterns("tts", "token2wav-gguf", "vision")
    return shutil.copytree(engine_kind.model_folder, folder, ignore=ignore)


@pytest.mark.parametrize("way", ["gateway", "bare"])
def test_missing_files_are_refused_by_name(engine_kind, without_speech_or_vision, tmp_path, way):
    models, picture = without_speech_or_vision, tmp_path / "a.png"
    picture.write_bytes(samples.image_bytes())
    if way == "bare":
        started = start_bare_engine(engine_kind, tmp_path / "engine", model_folder=models)
    else:
        engine = (
            engine_kind.command[0] if engine_kind.real else write_simulator_launcher(tmp_path / "e")
        )
        started = start_serve(tmp_path / "home", "--engine", engine, "--model-dir", models)
    with started as server:
        assert chat(server, "Hello")["text"]
        seeing = run_cli("chat", "--url", server.url, "--image", picture)
        speaking = run_cli("chat", "Hi", "--url", server.url, "--speak", tmp_path / "r.wav")
    assert (seeing.returncode, speaking.returncode) == (1, 1)
    assert "vision file" in seeing.stderr
    assert "files" in speaking.stderr
    assert not (tmp_path / "r.wav").exists()

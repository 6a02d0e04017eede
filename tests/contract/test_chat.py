"""`chat` on both protocols, against the gateway and against a bare engine."""

import asyncio
import json
import shutil
from itertools import islice

import numpy as np
import pytest
import soundfile

from omni_ascend import AsyncClient, Client, EngineError, Image
from tests.support import samples
from tests.support.behaviours import ask_for
from tests.support.engines import start_bare_engine, write_simulator_launcher
from tests.support.environment import PATIENCE, run_cli
from tests.support.serving import start_serve
from tests.support.wire import encode, text_of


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


def reasons(reply):
    return [notice.reason for notice in reply.warnings]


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
def test_pictures_are_sliced_as_far_as_they_fit_and_sampling_is_named_as_ignored(
    request, engine_kind, way
):
    client = Client(request.getfixturevalue(way).url)
    screen = Image(samples.image_bytes(samples.picture(1280, 720)))
    one = client.chat("Why?", screen, max_tokens=10, seed=1)
    assert (one.ignored, reasons(one)) == (("seed",), ["ignored_parameter"])
    assert 7 * 66 < one.metrics["kv_cache_length"] < 7 * 66 + 120
    many = client.chat("Why?", *[screen] * 18, max_tokens=10)
    assert reasons(many) == ["fewer_tiles"]
    assert many.metrics["kv_cache_length"] > 18 * 66


@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_the_question_and_long_audio_are_read_from_the_first_turn(
    request, engine_kind, tmp_path, way
):
    server, clip = request.getfixturevalue(way), tmp_path / "long.flac"
    soundfile.write(clip, samples.with_pauses([20, 20]), 16_000)
    server.session().close()  # loads the models, which does not make a first turn safe
    both = chat(server, "q" * 200, "--audio", clip)
    assert 200 + 400 < both["metrics"]["kv_cache_length"] - 48 < 200 + 400 + 250


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_a_saved_clip_and_voice_of_thirty_seconds_still_resume(
    request, engine_kind, tmp_path, way, protocol
):
    clip = {"type": "audio", "pcm": encode(samples.tone(30))}
    messages = [
        {"role": "user", "parts": [clip]},
        {"role": "assistant", "parts": [{"type": "text", "text": "A tone."}]},
    ]
    saved, server = tmp_path / "saved.json", request.getfixturevalue(way)
    fields = {"kind": "conversation", "system": "", "detail": False, "voice": clip}
    saved.write_text(json.dumps({"version": 1, "messages": messages, **fields}))
    speech = ["--speak", tmp_path / "r.wav", "--protocol", protocol]
    assert chat(server, "Again?", "--resume", saved, *speech)["text"]
    kept = json.loads(saved.read_text())
    assert (kept["messages"][:2], kept["voice"]) == (messages, clip)
    if not engine_kind.real:
        context = (server.journal if way == "gateway" else server.decodes)()[-1]["context"]
        voice, *clips = (part["seconds"] for part in context if part["kind"] == "audio")
        assert (voice, sum(clips), max(clips) <= 24) == (24, pytest.approx(30), True)


@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_speech_that_the_limit_cuts_is_said_to_be_incomplete(request, engine_kind, tmp_path, way):
    server = request.getfixturevalue(way)
    reply = chat(server, "Hello", "--speak", tmp_path / "r.wav", "--max-tokens", 5)
    assert reply["finish_reason"] == "length"
    assert [notice["reason"] for notice in reply["warnings"]] == ["speech_incomplete"]


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_loops_blank_lines_and_empty_replies_are_treated_alike(request, engine_kind, way, protocol):
    server = request.getfixturevalue(way)
    client = Client(server.url, protocol=protocol)
    late = client.chat(ask_for(server, "leading-newlines"))
    assert (late.text[0].isspace(), late.finish_reason, late.warnings) == (False, "stop", ())
    assert reasons(client.chat(ask_for(server, "nothing"))) == ["empty_reply"]
    loop = client.chat(ask_for(server, "one-sentence"), max_tokens=1500)
    assert (loop.finish_reason, reasons(loop)) == ("length", ["degenerate_output"])
    assert len(loop.text) < 500


@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_a_spoken_flood_is_named_and_not_blamed_on_the_limit(request, engine_kind, tmp_path, way):
    server = request.getfixturevalue(way)
    options = ["--speak", tmp_path / "r.wav", "--max-tokens", 100, "--url", server.url, "--json"]
    result = run_cli("chat", ask_for(server, "question-marks"), *options)
    notices = json.loads(result.stdout)["warnings"]
    assert [notice["reason"] for notice in notices] == ["degenerate_output", "speech_incomplete"]
    assert all(f"Warning: {notice['message']}" in result.stderr for notice in notices)
    assert "--max-tokens" not in result.stderr


def test_a_spoken_reply_that_is_left_does_not_hang_a_bare_engine(bare_engine):
    client = Client(bare_engine.url)
    for deltas in (1, 4, 9):
        with client.stream(ask_for(bare_engine, "400-words"), speak=True) as stream:
            assert len(list(islice(stream, deltas))) == deltas
    assert client.chat("Hello").text


@pytest.mark.parametrize("way", ["gateway", "bare_engine"])
def test_a_cancelled_task_leaves_the_engine_to_the_next(request, engine_kind, way):
    server = request.getfixturevalue(way)

    async def cancel_and_ask():
        conversation = await AsyncClient(server.url).conversation()
        stream = conversation.stream(ask_for(server, "400-words"), speak=True)
        first = await anext(stream)
        reader = asyncio.create_task(stream.reply)
        await asyncio.sleep(0)
        reader.cancel()
        await asyncio.wait([reader])
        await stream.close()
        assert reader.cancelled()
        assert conversation.history[0][1].startswith(first.text)
        return await AsyncClient(server.url).chat("Hello")

    assert asyncio.run(cancel_and_ask()).text


def test_a_silent_flood_on_a_bare_engine_is_stopped_at_the_timeout(bare_engine):
    assert chat(bare_engine, "Hello")["text"]
    with pytest.raises(EngineError, match="stopped answering"):
        Client(bare_engine.url, timeout=2 * PATIENCE).chat(ask_for(bare_engine, "silent-flood"))
    assert chat(bare_engine, "Hello")["text"]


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

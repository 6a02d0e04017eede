"""The simulator's journal shows which cache its vocoder loaded, and which clip the prompt held."""

import hashlib
import json

import pytest
from openai import OpenAI

from omni_ascend import Client, RefusedError
from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.check import probes
from omni_ascend.evaluation.check.run import attempt
from omni_ascend.evaluation.check.voice import likeness
from omni_ascend.evaluation.target import Target
from omni_ascend.voices.store import VoiceStore
from tests.doctor.machine import ascend_host
from tests.support.engines import simulator_kind, start_bare_engine
from tests.support.environment import run_cli
from tests.support.samples import audio_bytes, tone
from tests.support.serving import refusal, start_serve
from tests.support.stored_voices import store_voice, write_extractors

STOCK_HERTZ = 200


def timbre(voice):
    return hashlib.sha256((voice.folder / "prompt_cache.gguf").read_bytes()).hexdigest()


def last_spoken(served):
    decode = [each for each in served.journal() if each["speech"]][-1]
    sample = next(part for part in decode["context"] if part["kind"] == "audio")
    return decode["timbre"], round(sample["hertz"], -1)


def speak(served, voice=None):
    body = {"messages": [{"role": "user", "content": "Hi"}], "modalities": ["audio"]}
    return served.post("/v1/chat/completions", body | {"audio": {"voice": voice}})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("voices")
    store_voice(home, "anna", hertz=440)
    with start_serve(home) as server:
        yield server


@pytest.fixture
def anna(served):
    return timbre(VoiceStore(served.home).get("anna")), 440


def test_one_clip_reaches_vocoder_and_prompt_and_only_for_who_asked(served, anna):
    reply = speak(served, "Anna")
    assert (reply.ok, "X-Omni-Ascend-Ignored" in reply.headers) == (True, False)
    assert last_spoken(served) == anna
    reloads = served.engines("reloads")
    assert served.turn("Text needs no voice.")[-1]["type"] == "response.done"
    reading = served.post("/v1/audio/speech", {"input": "Hello.", "voice": {"id": "anna"}})
    assert (reading.ok, last_spoken(served)) == (True, anna)
    assert (served.engines("reloads"), served.engines("voice")) == (reloads, ["anna"])
    assert speak(served, "alloy").ok
    stock, hertz = last_spoken(served)
    assert (stock != anna[0], hertz) == (True, STOCK_HERTZ)


def test_a_session_changes_its_voice_between_turns(served, anna):
    with served.session() as wire:
        for name, is_anna in (("anna", True), (None, True), ("default", False)):
            events = wire.turn(f"Hi {name}", tts={"enabled": True, "voice": name})
            assert events[-1]["type"] == "response.done"
            assert (last_spoken(served) == anna) == is_anna


def test_a_call_gets_its_own_voice_and_never_the_last_one(served):
    for payload, name in (({"voice": {"name": "anna"}}, "anna"), ({}, None)):
        with served.session("full_duplex", **payload):
            calls = [e for e in served.status()["engines"] if e["state"] == "busy" and e["caller"]]
            assert [engine["voice"] for engine in calls] == [name]


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
def test_the_client_takes_a_name_and_a_saved_conversation_keeps_it(
    served, anna, protocol, tmp_path
):
    client = Client(served.url, protocol=protocol)
    client.conversation(voice="anna").save(tmp_path / "chat.json")
    conversation = client.conversation(resume=tmp_path / "chat.json")
    assert "[voice 2.0 s]" in conversation.preview("Hi", speak=True).text
    conversation.chat(f"Hi by {protocol}", speak=True)
    assert (last_spoken(served), protocol in served.journal()[-1]["prompt"]) == (anna, True)


def test_the_commands_take_a_name(served, anna, tmp_path):
    (tmp_path / "in.wav").write_bytes(audio_bytes(tone(1)))
    for words in (["chat", "Hi", "--speak"], ["speak", "Hello.", "-o"], ["talk", "in.wav", "-o"]):
        result = served.cli(*words, f"{words[0]}.wav", "--voice", "anna", cwd=tmp_path)
        assert (result.returncode, "timbre" in result.stderr) == (0, False), result.stderr
        assert last_spoken(served) == anna


def test_a_file_comes_before_a_name_and_leaves_the_timbre(served, anna, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "anna").write_bytes(audio_bytes(tone(1, 700)))
    Client(served.url).chat("Hi", speak=True, voice="anna")
    stock, hertz = last_spoken(served)
    assert (stock != anna[0], hertz) == (True, 700)


def test_a_bare_engine_is_not_left_to_ignore_a_name(tmp_path):
    with (
        start_bare_engine(simulator_kind(tmp_path), tmp_path / "engine") as engine,
        pytest.raises(RefusedError, match="no stored voices"),
    ):
        Client(engine.url).speak("Hello.", voice="anna")


def test_realtime_takes_a_name(served, anna):
    client = OpenAI(api_key="none", websocket_base_url=served.url.replace("http", "ws") + "/v1")
    with client.realtime.connect(model="any") as connection:
        for name in ("anne", "anna"):
            audio = {"output": {"voice": name}}
            connection.session.update(session={"type": "realtime", "audio": audio})
        connection.response.create()
        errors = []
        while (event := connection.recv()).type != "response.done":
            errors += [event.error.code] if event.type == "error" else []
    assert (errors, event.response.status) == (["unknown_voice"], "completed")
    assert last_spoken(served) == anna


def test_check_reports_both_similarities(served, tmp_path):
    folder = write_extractors(tmp_path)
    result = served.cli("check", "--voice", "anna", "--extractors", folder, "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert all(-1 <= report["voice"][key] <= 1 for key in ("similarity", "default_similarity"))
    assert [case["status"] for case in report["cases"]] == ["passed", "passed", "skipped"]


@pytest.mark.parametrize(("own", "status"), [(0.8, "passed"), (0.35, "failed"), (0.1, "failed")])
def test_a_voice_must_be_clearly_closer_to_its_clip_than_the_default(own, status):
    assert likeness(own, 0.3)["status"] == status


def test_voices_are_listed_and_an_unknown_one_is_refused(served):
    listed = served.get("/v1/audio/voices").json()
    assert {"default", "anna"} <= {voice["id"] for voice in listed["voices"]}
    reply = speak(served, "anne")
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "unknown_voice")
    assert served.post("/v1/audio/voices").status_code == 405


def test_a_replaced_voice_is_loaded_anew_and_a_removed_one_costs_no_reload(served):
    for hertz in (500, 600):
        ben = store_voice(served.home, "ben", hertz)
        assert (speak(served, "ben").ok, last_spoken(served)) == (True, (timbre(ben), hertz))
    store_voice(served.home, "cleo")
    with served.session() as wire:
        wire.turn("Hi", tts={"voice": "cleo"})
        VoiceStore(served.home).remove("cleo")
        VoiceStore(served.home).remove("ben")
        reloads = served.engines("reloads")
        assert refusal(wire.turn("Speak", tts={"enabled": True}))[0] == "unknown_voice"
    assert served.engines("reloads") == reloads
    assert speak(served).ok


def test_a_damaged_voice_is_refused_without_the_hosts_paths(served):
    (store_voice(served.home, "cut").folder / "prompt_cache.gguf").write_bytes(b"GGUF")
    reply = speak(served, "cut")
    assert reply.json()["error"]["code"] == "voice_unusable"
    assert str(served.home) not in reply.text


@pytest.mark.parametrize(
    "damage",
    [
        "{",
        "[]",
        {"edition": 7},
        {"seconds": None},
        {"seconds": 10**400},
        {"seconds": float("nan")},
        {"created": "\ud800"},
    ],
    ids=lambda damage: ascii(damage)[:20],
)
def test_a_damaged_record_costs_only_its_own_voice(served, damage):
    record = store_voice(served.home, "torn").folder.with_name("voice.json")
    whole = json.loads(record.read_text())
    record.write_text(damage if isinstance(damage, str) else json.dumps(whole | damage))
    assert speak(served, "torn").json()["error"]["code"] == "voice_unusable"
    assert "torn" not in served.status()["voices"]
    assert "anna" in served.get("/v1/audio/voices").text
    VoiceStore(served.home).remove("torn")


def test_a_voice_that_the_engine_rejects_silences_nobody_else(served):
    cache = store_voice(served.home, "odd").folder / "prompt_cache.gguf"
    cache.write_bytes(cache.read_bytes().replace(b"GGUF\3", b"GGUF\1"))
    assert speak(served, "odd").json()["error"]["code"] == "voice_unusable"
    assert "cannot load the voice odd" in served.output()
    assert speak(served, "anna").ok
    target = Target.reach(Server(served.url))
    assert attempt(target, probes.SPEECH).fault is None  # its reload is no crash


def test_a_voice_takes_spare_memory_before_a_reload(home, tmp_path, monkeypatch):
    ascend_host(tmp_path / "host").enter(monkeypatch)
    store_voice(home, "anna")
    with start_serve(home) as served:
        assert all(speak(served, name).ok for name in ("anna", None, "anna", None))
        assert sum(served.engines("reloads")) == 0
        assert served.engines("voice") == [None, "anna"]


def test_the_default_voice_needs_no_reload_and_outlives_its_removal(home):
    anna = timbre(store_voice(home, "anna", hertz=440)), 440
    with start_serve(home, "--voice", "anna") as served:
        for name in (None, "nova", "anna"):
            assert (speak(served, name).ok, last_spoken(served)) == (True, anna)
        assert served.engines("reloads") == [0]
        assert served.get("/v1/audio/voices").json()["default"] == "anna"
        VoiceStore(home).remove("anna")
        with served.session("full_duplex"):
            pass
        assert (speak(served).ok, last_spoken(served)) == (True, anna)


def test_serve_refuses_an_unknown_default():
    result = run_cli("serve", "--simulate", "--port", 0, "--voice", "anna")
    assert (result.returncode, "no voice named 'anna'" in result.stderr) == (1, True)

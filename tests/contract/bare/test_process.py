"""The command line, the port, the model files and the log of a bare engine."""

import socket
import subprocess

import pytest

from tests.contract.bare.measures import cost
from tests.support.environment import wait_until
from tests.support.wire import Wire, audio_of, image_part


def run(kind, *arguments):
    return subprocess.run([*kind.command, *arguments], capture_output=True, text=True, timeout=120)


def test_version_and_devices(engine_kind):
    version, devices = run(engine_kind, "--version"), run(engine_kind, "--list-devices")
    assert (version.returncode, devices.returncode) == (0, 0)
    assert "version: " in version.stderr
    assert devices.stdout.startswith("Available devices:")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--no-such-flag"], "error: invalid argument: --no-such-flag"),
        (["--port=1"], "error: invalid argument: --port=1"),
        (["-c", "many"], 'error while handling argument "-c": stoi'),
        (["-c"], 'error while handling argument "-c": expected value for argument'),
        (["--split-mode", "odd"], 'error while handling argument "--split-mode": invalid value'),
    ],
)
def test_a_bad_flag_fails(engine_kind, arguments, complaint):
    result = run(engine_kind, *arguments)
    assert result.returncode == 1
    assert complaint in result.stderr


@pytest.mark.parametrize("missing", ["audio", "tts"])
def test_an_engine_without_a_needed_file_is_healthy_and_refuses_sessions(start, missing):
    engine = start(without=missing)
    with Wire(engine.url) as wire:
        assert wire.init()["reason"] == "omni_init_failed"
    assert engine.is_healthy()


def test_without_the_vision_file_images_are_ignored(start):
    assert cost(start(without="vision").warm_up(), [image_part(64, 48)]) == 0


def test_without_the_vocoder_files_a_speech_turn_has_no_audio(start):
    with start(without="token2wav-gguf").warm_up().session() as wire:
        events = wire.turn("Hello", speech=True) + wire.barrier()
    assert events[-1]["text"]
    assert not len(audio_of(events))


def test_on_a_port_in_use_the_engine_exits(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        engine = start(port=taken.getsockname()[1], wait=False)
        assert engine.exit_code() == 1


def test_a_second_engine_shares_the_port_of_the_first(start):
    first = start()
    second = start(port=first.port)

    def both_were_asked():
        first.post("/sessions/nobody/close")
        return all("Close session requested" in engine.log() for engine in (first, second))

    assert wait_until(both_were_asked, "requests to reach both engines")


def test_an_api_key_is_accepted_and_not_enforced(start):
    with Wire(start("--api-key", "secret").url) as wire:
        assert wire.init(use_tts=False)["type"] == "session.created"


def test_a_sessions_temperature_takes_effect_at_the_next_load(start):
    engine = start("--temp", 0)
    with engine.session(use_tts=False, config={"temperature": 1.5}):
        pass
    engine.post("/v1/stream/omni_init", {"media_type": 1, "use_tts": False}).raise_for_status()
    assert wait_until(lambda: "temp=1.500" in engine.log(), "the log of the load")


def test_changing_mode_or_tts_loads_every_model_again(bare_engine):
    for mode, use_tts in [("turn_based", False)] * 2 + [
        ("full_duplex", False),
        ("full_duplex", True),
    ]:
        with bare_engine.session(mode, use_tts=use_tts) as wire:
            last = f"{wire.session_id} disconnected"
    wait_until(lambda: last in bare_engine.log(), "the log of the last session")
    assert bare_engine.log().count("session octx created") == 3
    assert bare_engine.log().count("reused shared octx") == 1


@pytest.mark.parametrize(("verbosity", "buffers"), [(3, 0), (4, 2)])
def test_where_the_weights_lie_is_logged_only_from_verbosity_four(start, verbosity, buffers):
    engine = start("-lv", verbosity)
    with engine.session():
        wait_until(lambda: "activated" in engine.log(), "the log of the session")
    assert engine.log().count("CPU_Mapped model buffer size") == buffers
    assert "vision using CPU backend" in engine.log()
    assert "CLIP using" not in engine.log()


def test_the_log_holds_system_prompts(engine):
    cost(engine, "x", system="a private instruction")
    assert wait_until(lambda: "a private instruction" in engine.log(), "the prompt in the log")


def test_session_configuration_is_echoed(engine):
    response = engine.post("/v1/stream/update_session_config", {"listen_prob_scale": 0.5})
    assert response.json() == {"success": True, "listen_prob_scale": 0.5, "force_listen_count": 3}

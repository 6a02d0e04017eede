"""Ordinary messages that kill or hang a bare engine."""

import signal

import pytest
import requests

from tests.support.wire import EOF, audio_part

LEGACY_INIT = {"media_type": 1, "use_tts": False}
HANG_SECONDS = 1.5


def last_turn(engine, content, init=None, **options):
    """Send a turn that the engine does not survive, and return the signal that ended it."""
    with engine.session(**init or {}) as wire:
        assert wire.turn(content, **options) == [{"type": EOF}]
    return -engine.exit_code()


@pytest.mark.parametrize(
    "part",
    [
        {"type": "audio", "data": "AAAA\nAAAA"},
        {"type": "image_url", "image_url": {"url": "file:cat.jpg"}},
    ],
    ids=["line break", "not a data URL"],
)
def test_bad_base64_aborts(bare_engine, part):
    assert last_turn(bare_engine, [part], {"use_tts": False}) == signal.SIGABRT
    assert "base64_error" in bare_engine.log()


def test_one_sample_over_thirty_seconds_aborts(bare_engine):
    clip = audio_part(480001 / 16000)
    assert last_turn(bare_engine, [clip], {"use_tts": False}) == signal.SIGABRT
    assert "Position encoding buffer overflow" in bare_engine.log()


def test_speech_in_a_session_without_tts_segfaults(bare_engine):
    bare_engine.warm_up(use_tts=False)
    with bare_engine.session(use_tts=False) as wire:
        assert wire.turn("Hello", speech=True)[-1] == {"type": EOF}
    assert bare_engine.exit_code() == -signal.SIGSEGV


def test_legacy_init_during_a_session_kills_its_next_turn(bare_engine):
    with bare_engine.warm_up().session() as wire:
        wire.turn("Hello")
        assert bare_engine.post("/v1/stream/omni_init", LEGACY_INIT).json()["success"]
        assert wire.turn("Hello")[-1] == {"type": EOF}
    assert bare_engine.exit_code() == -signal.SIGSEGV


def test_legacy_decode_after_a_session_hangs_while_health_is_ok(bare_engine):
    with bare_engine.warm_up(use_tts=False).session(use_tts=False) as wire:
        wire.turn("Hello")
    assert bare_engine.prefill(text="Hello").json()["success"]
    with pytest.raises(requests.Timeout):
        bare_engine.post("/v1/stream/decode", {"stream": False}, timeout=HANG_SECONDS)
    with pytest.raises(requests.Timeout):
        bare_engine.post("/v1/stream/omni_init", LEGACY_INIT, timeout=HANG_SECONDS)
    assert bare_engine.is_healthy()


def test_a_character_split_between_fragments_aborts_only_the_legacy_stream(start):
    engine = start(reply="split-character").warm_up(use_tts=False)
    with engine.session(use_tts=False) as wire:
        assert wire.turn("Hello")[-1]["text"].endswith("好")
    engine.post("/v1/stream/omni_init", LEGACY_INIT).raise_for_status()
    engine.prefill(cnt=0).raise_for_status()
    engine.prefill(text="Hello").raise_for_status()
    with pytest.raises(requests.RequestException):
        engine.post("/v1/stream/decode")
    assert engine.exit_code() == -signal.SIGABRT
    assert "incomplete UTF-8 string" in engine.log()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_engine_without_a_close_frame(bare_engine, ending):
    with bare_engine.session(use_tts=False) as wire:
        bare_engine.process.send_signal(ending)
        assert wire.receive() == {"type": EOF}
    assert bare_engine.exit_code() == -ending

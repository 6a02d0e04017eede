"""A bare engine whose disk, or whose speech model's context, is full."""

import re
import signal

import pytest

from tests.contract.bare.measures import SPEECH_FLAG, cost
from tests.support.behaviours import ask_for
from tests.support.environment import wait_until
from tests.support.wire import EOF, Wire, audio_of, audio_part, encode, image_part, tone


@pytest.fixture
def fill_disk(engine):
    """Make the writing of one scratch file fail as it does on a full disk."""
    links = []

    def fill(name):
        links.append(engine.scratch / name)
        links[-1].symlink_to("/dev/full")

    yield fill
    for link in links:
        link.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("name", "part"), [("audio_.1.wav", audio_part(1)), ("image_.1.jpg", image_part(64, 64))]
)
def test_media_that_cannot_be_written_is_left_out_in_silence(engine, fill_disk, name, part):
    assert cost(engine, [part]) > 0
    fill_disk(name)
    logged = len(engine.log())
    assert cost(engine, [part]) == 0
    assert not re.search("(?i)fail|error|space left", engine.log()[logged:])


def test_a_voice_that_cannot_be_written_is_called_undecodable(engine, fill_disk):
    fill_disk("audio_.0.wav")
    with Wire(engine.url) as wire:
        assert wire.init(voice={"ref_audio": encode(tone(1))})["reason"] == (
            "voice_audio_decode_failed"
        )


def test_a_scratch_folder_that_cannot_be_made_aborts_the_process(start):
    engine = start()
    engine.scratch.touch()
    with Wire(engine.url) as wire:
        assert wire.init() == {"type": EOF}
    assert engine.exit_code() == -signal.SIGABRT
    assert "filesystem error: cannot create directories" in engine.log()


def test_speech_past_its_context_is_dropped_and_still_gets_a_flag(start):
    engine = start("-c", 512).warm_up()
    with engine.session() as wire:
        events = wire.turn(ask_for(engine, "400-words"), speech=True, limit=500)
        wait_until((engine.scratch / wire.session_id / SPEECH_FLAG).exists, "the flag", 200)
        events += wire.barrier()
    failed = list(map(int, re.findall(r"(?<! E )TTS Local: failed for chunk (\d+)", engine.log())))
    assert failed == list(range(failed[0], 40))
    positions = 11 * failed[0] + 25 * len(audio_of(events)) / 24000
    assert positions == pytest.approx(512, abs=15)
    assert re.search(r"LLM->TTS: .*n_tokens=10, .*token_ids=\[\d+( \d+){9}\]", engine.log())

    with engine.session() as wire:
        wire.turn("Hello", speech=True)
        wait_until((engine.scratch / wire.session_id / SPEECH_FLAG).exists, "the flag", 200)
    assert engine.log().count("TTS Local: failed") == len(failed)
